"""Makes operators of SciPy's ufuncs, without ever importing SciPy for it."""

import importlib
import math
import sys
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.values import TensorType
from nnvm._support.extras import require
from nnvm.errors import DTypeError
from nnvm.ir.derivatives import Partials
from nnvm.ir.operator import NodeRule, Operator, Traits
from nnvm.ir.registry import LAZY_OPERATORS, REGISTERING
from nnvm.ops.elementwise import cast_operands, elementwise
from nnvm.ops.forms import exponentials
from nnvm.ops.forms.table import Forms
from nnvm.ops.ufunc_family import UFUNC_OPERATORS, adopt_ufunc, loop_dtypes, ufunc_operator
from nnvm.ops.ufuncs import exp, square

PREFIX = "_ufunc_special."


def erf_partial(g: Entry, x: Entry, y: Entry) -> Entry:
    return g * (2 / math.sqrt(math.pi) * exp(-square(x)))


def _infer_erf(x: TensorType) -> TensorType:
    if x.dtype is None:
        return TensorType(x.shape, None)
    if not np.can_cast(x.dtype, np.float64):
        raise DTypeError(f"it takes real numbers of up to double precision, not {x.dtype}")
    return TensorType(x.shape, np.dtype(np.float32 if x.dtype == np.float32 else np.float64))


_ERF = Forms(floats=exponentials.erf)

erf = elementwise(
    "erf",
    infer=_infer_erf,
    reference=np.vectorize(math.erf, otypes=[float]),
    decompose=lambda node: cast_operands(node, [node.dtype]),
    derivative=Partials(erf_partial),
    scalar=lambda node: _ERF.find([node.dtype]),
    cost=14,
    doc="The error function. `scipy.special.erf` maps to it.",
)


def _find_ufunc(name: str) -> np.ufunc | None:
    """SciPy's ufunc of this name, if SciPy is loaded. Its Python functions call private ones."""
    module = sys.modules.get("scipy.special._ufuncs" if name.startswith("_") else "scipy.special")
    found = getattr(module, name, None)
    return found if isinstance(found, np.ufunc) else None


def is_scipy_ufunc(ufunc: np.ufunc) -> bool:
    return _find_ufunc(ufunc.__name__) is ufunc


def special(name: str, *operands: Entry | ArrayLike) -> Entry:
    """Applies SciPy's ufunc of this name."""
    ufunc = _find_ufunc(name)
    assert ufunc is not None
    result: Entry = operator_for_ufunc(ufunc)(*operands)
    return result


def operator_for_ufunc(ufunc: np.ufunc) -> Any:
    """What applies any ufunc to graph values. SciPy is never imported for this."""
    with REGISTERING:
        return UFUNC_OPERATORS.get(ufunc) or _register(ufunc)


def rules() -> ModuleType:
    """The table of derivatives. It is large, so `import nnvm` does not load it."""
    return importlib.import_module("nnvm.ops.special.table")


def _register(ufunc: np.ufunc) -> Operator:
    name = ufunc.__name__
    if ufunc.signature is not None or not is_scipy_ufunc(ufunc):
        return adopt_ufunc(ufunc)
    return ufunc_operator(
        ufunc,
        *rules().PARTIALS.get(name, ()),
        name=PREFIX + name,
        decompose=_prefer(erf, ufunc) if name == "erf" else None,
        lower=(lambda node: 1 / (1 + exp(-node.inputs[0]))) if name == "expit" else None,
        traits=Traits(follows_settings=name != "expit"),  # whose loop in SciPy never runs
    )


def _prefer(tuned: Operator, ufunc: np.ufunc) -> NodeRule:
    """Sends the real loops of SciPy's `ufunc` to our own operator."""

    def decompose(node: Node) -> Entry | None:
        dtypes = loop_dtypes(ufunc, [x.type for x in node.inputs])
        return cast_operands(node, dtypes) or (
            tuned(*node.inputs) if node.dtype.char in "fd" else None
        )

    return decompose


def _register_by_name(name: str) -> None:
    if name.startswith(PREFIX):
        require("scipy.special", f"the operator {name}")
        if ufunc := _find_ufunc(name.removeprefix(PREFIX)):
            operator_for_ufunc(ufunc)
        else:
            rules().register_by_name(name)


LAZY_OPERATORS.append(_register_by_name)
