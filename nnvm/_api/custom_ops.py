"""Operators that users register from Python."""

import functools
import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from nnvm._core.calls.dispatch import is_dynamic
from nnvm._core.graph.node import Entry, Fusion, Handle, Node, as_entry
from nnvm._core.graph.rewrite import Rewriter
from nnvm._core.graph.values import Literal, TensorType, numeric_dtype
from nnvm._core.kernels.callback import PythonCall
from nnvm._support.context import ACTIVE_TRACE
from nnvm.errors import ArgumentError, GradientError, NNVMError, ShapeError
from nnvm.frontend.capture import Capture
from nnvm.frontend.capture.functions import view_with_attributes
from nnvm.ir.decomposition import Decomposer
from nnvm.ir.derivatives import Cotangent, Cotangents, Joint
from nnvm.ir.dtypes import result_dtype
from nnvm.ir.environment import UNKNOWN, RuleContext
from nnvm.ir.operator import REQUIRED, Attribute, Operator, Traits
from nnvm.ir.registry import get_operator
from nnvm.ir.shapes import broadcast_shapes, merge_types, partial_shape
from nnvm.ir.sources import placeholder
from nnvm.numpy_api.dispatch import NumPyDispatch
from nnvm.ops.elementwise import cast, cast_operands, full_like
from nnvm.symbol.building import name_arguments
from nnvm.symbolic.symbol import Symbol

Function = Callable[..., Any]


def register_op(
    name: str,
    function: Function | None = None,
    *,
    shape_rule: Function | str | None = None,
    derivative: Function | None = None,
    num_outputs: int = 1,
    inline: bool = False,
    pure: bool | None = None,
) -> Any:
    """Makes an operator of a Python function of arrays. Without `function`, it is a decorator.

    The function's positional parameters are the inputs. Those that are keyword-only or have a
    default are the attributes. The result can be called on arrays, on symbols and inside compiled
    functions, and `nnvm.symbol` gains a function `name`.

    shape_rule: `(*inputs, **attrs)` to a `(shape, dtype)` for each output, where each input has
        `.shape` and `.dtype`; or "elementwise". A rule with a parameter `context` can read
        `context.value(position)` and `context.graph_version`.
    derivative: `(*gradients of outputs, *inputs, *outputs, **attrs)` to the gradient of each input
        or None, written with NumPy's functions.
    inline: whether the function is traced and fused, instead of being called. It then needs
        neither rule.
    pure: True if equal inputs always give equal results, so that calls may be merged or folded.
        False if a call must not be repeated, as it is for `explain` and for Dask's halos.
    """
    if function is None:
        options: dict[str, Any] = {"num_outputs": num_outputs, "inline": inline, "pure": pure}
        return functools.partial(
            register_op, name, shape_rule=shape_rule, derivative=derivative, **options
        )
    if not isinstance(name, str) or not name.isidentifier() or name.startswith("_"):
        raise ArgumentError(f"an operator is named like a public Python function, unlike {name!r}")
    if isinstance(shape_rule, str) and shape_rule != "elementwise":
        raise ArgumentError(f"shape_rule is a function or 'elementwise', not {shape_rule!r}")
    if not callable(function):
        raise ArgumentError(f"an operator is made of a function, not of {function!r}")
    if type(num_outputs) is not int or num_outputs < 1:
        raise ArgumentError(f"num_outputs is a positive integer, unlike {num_outputs!r}")
    inputs, attrs = _parameters(function)
    rules = _Rules(function, shape_rule, derivative, num_outputs)
    traced = rules.trace if inline else None
    operator = _UserOperator(
        name,
        function,
        inputs=inputs,
        attrs=attrs,
        num_outputs=num_outputs,
        infer=rules.infer if shape_rule or inline else None,
        fusion=Fusion.COMPOSITE if inline else Fusion.OPAQUE,
        reference=None if inline else rules.call,
        decompose=(rules.rehearse if derivative else traced) if inline else _prepare_call,
        lower=traced,
        derivative=derivative and Joint(rules.pull_all),
        kernel=lambda node: PythonCall(functools.partial(function, **_thawed(node.attrs))),
        cost=1000,
        traits=Traits(
            pure=inline if pure is None else pure,
            may_repeat=pure is None,
            elementwise=shape_rule == "elementwise",
            reads_context=True,
            has_users_rules=True,
        ),
        doc=inspect.getdoc(function) or "",
    )
    return operator.wrapper


class _UserOperator(Operator):
    def __init__(self, name: str, function: Function, **definition: Any) -> None:
        super().__init__(name, **definition)
        self.user_function = function
        self.wrapper = CustomOperator(self, function)


class CustomOperator:
    """What `register_op` returns. On plain arrays it is the function itself."""

    def __init__(self, operator: Operator, function: Function) -> None:
        functools.update_wrapper(self, function, updated=())
        self.operator, self._function = operator, function

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        trace = ACTIVE_TRACE.get()
        given = (*args, *keywords.values())
        if trace is None and not any(isinstance(x, NumPyDispatch) for x in given):
            return self._function(*args, **keywords)
        inputs, attrs = self._bind(args, keywords)
        wrapper = next((x for x in inputs if isinstance(x, NumPyDispatch)), None)
        if wrapper is None and trace is not None and self._runs_in_the_plan(inputs):
            wrapper = trace.as_array(inputs[0])
        if wrapper is None:
            return _guarded(self._function)(*args, **keywords)
        if wrapper._is_eager:
            return wrapper._invoke(self.operator, inputs, attrs)
        node = self.operator(*inputs, **attrs)
        self.operator.check_inputs(len(inputs), node.attrs)
        results = tuple(map(wrapper._wrap, node.outputs))
        return results[0] if len(results) == 1 else results

    def _runs_in_the_plan(self, inputs: Sequence[object]) -> bool:
        """Even on constants, as the function may read what no guard can see."""
        is_called = self.operator.fusion == Fusion.OPAQUE and self.operator.infer is not None
        return is_called and bool(inputs) and all(map(is_dynamic, inputs))

    def _bind(self, args: Sequence[Any], keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The inputs and the attributes of a call."""
        if self.operator.is_variadic:
            return args, keywords
        attrs = name_arguments(self.operator, args, keywords)
        return [attrs.pop(key) for key in self.operator.inputs if key in attrs], attrs

    def _stand_in(self, capture: Capture) -> "CustomOperator":
        return view_with_attributes(capture, self)

    def __reduce__(self) -> tuple[object, ...]:
        return _find_custom_operator, (self.operator.name,)


def _find_custom_operator(name: str) -> CustomOperator | None:
    operator = get_operator(name)
    return operator.wrapper if isinstance(operator, _UserOperator) else None


def _parameters(function: Function) -> tuple[list[str], dict[str, Attribute]]:
    if isinstance(function, np.ufunc):
        return [f"x{position}" for position in range(function.nin)], {}
    try:
        declaring = inspect.unwrap(function, stop=_names_its_parameters)
        parameters = inspect.signature(declaring, follow_wrapped=False).parameters.values()
    except ValueError:  # a builtin need not tell
        return ["*inputs"], {}
    inputs, attrs = [], {}
    for each in parameters:
        has_default = each.default is not each.empty
        if each.kind is each.VAR_POSITIONAL:
            inputs.append(f"*{each.name}")
        elif each.kind is each.KEYWORD_ONLY or has_default:
            default = _freeze(each.default) if has_default else REQUIRED
            attrs[each.name] = Attribute(_freeze, default)
        elif each.kind is not each.VAR_KEYWORD:
            inputs.append(each.name)
    return inputs, attrs


def _names_its_parameters(wrapper: Function) -> bool:
    """Then its defaults count, and not those of the function that it wraps."""
    return isinstance(wrapper, FunctionType) and wrapper.__code__.co_argcount > 0


def _freeze(value: Any) -> Any:
    """Numbers become literals, or else nodes with 1 and 1.0, or 0.0 and -0.0, would be merged."""
    if isinstance(value, Symbol):
        raise ArgumentError("an attribute cannot be a symbol; make that parameter an input")
    if isinstance(value, Handle):
        value = value._concrete()  # type: ignore[attr-defined]
    if isinstance(value, list | tuple):
        return tuple(map(_freeze, value))
    is_number = type(value) in (int, float, complex) or isinstance(value, np.number | np.bool)
    if is_number or isinstance(value, np.ndarray):
        return Literal(value)
    if not isinstance(value, Hashable):
        raise ArgumentError(f"an attribute cannot be a {type(value).__name__}, which may change")
    return value


def _thaw(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_thaw, value))
    if not isinstance(value, Literal):
        return value
    return value.value if value.type.weak else value.value[()]


def _thawed(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """A node's attributes as the user's functions take them."""
    return {key: _thaw(value) for key, value in attrs.items()}


def _make_strong(node: Node) -> Node | None:
    return cast_operands(node, [x.dtype for x in node.inputs])


def _prepare_call(node: Node) -> Node | None:
    if (trace := ACTIVE_TRACE.get()) is not None:
        trace.calls_python = True
    return _make_strong(node)


def _guarded(rule: Function) -> Function:
    """A plan that is made from the rule holds only while what the rule reads stays the same."""
    trace = ACTIVE_TRACE.get()
    return rule if trace is None else functools.partial(trace.call_rule, rule)


class _Rules:
    """The user's functions, in the forms that an operator holds."""

    def __init__(
        self, function: Function, shape_rule: Any, derivative: Function | None, count: int
    ) -> None:
        self._function, self._shape_rule = function, shape_rule
        self._derivative, self._count = derivative, count

    def call(self, *values: Any, **attrs: Any) -> Any:
        return self._function(*map(np.array, values), **_thawed(attrs))

    def trace(self, node: Node) -> list[Entry]:
        results = _guarded(self._function)(*map(Symbol, node.inputs), **_thawed(node.attrs))
        outputs = self._outputs(results)
        for output, known in zip(outputs, node.outputs, strict=True):
            merge_types(output.type, known.type)
        return outputs

    def rehearse(self, node: Node) -> Node | None:
        """The node stays whole until it is planned, which is too late to guard what it reads."""
        replacement, trace = _make_strong(node), ACTIVE_TRACE.get()
        if replacement is None and trace is not None and not trace.stager.is_planning:
            decompose = Rewriter(Decomposer().rule)
            for output in self.trace(node):
                decompose(output)
        return replacement

    def _outputs(self, results: Any) -> list[Entry]:
        results = [results] if self._count == 1 else list(results)
        if len(results) != self._count:
            raise ArgumentError(f"the function gives {len(results)} results, not {self._count}")
        return list(map(as_entry, results))

    def infer(self, *types: TensorType, context: RuleContext, **attrs: Any) -> list[TensorType]:
        rule, attrs = self._shape_rule, _thawed(attrs)
        if rule == "elementwise":
            shape = broadcast_shapes(*(x.shape for x in types))
            return [TensorType(shape, result_dtype(*types))] * self._count
        try:
            if rule is None:
                symbols = [Symbol(placeholder(known)) for known in types]
                return [x.type for x in self._outputs(self._function(*symbols, **attrs))]
            if "context" in inspect.signature(rule).parameters:
                attrs["context"] = context
            results = rule(*types, **attrs)
        except NNVMError:
            raise
        except TypeError:
            if all(known.is_static for known in types):
                raise
            return [UNKNOWN] * self._count  # the rule was written for known sizes
        except (ValueError, IndexError) as error:
            shapes = " and ".join(map(str, types))
            raise ShapeError(f"its shape rule refuses {shapes}: {error}") from error
        return _as_types([results] if self._count == 1 else results, self._count)

    def pull_all(self, node: Node, given: Cotangents, wanted: Sequence[bool]) -> Cotangents:
        assert self._derivative is not None
        # An elementwise derivative leaves each NaN in its place, where the mask can still hide it.
        keeps_mask = node.op.traits.elementwise and len(given) == 1
        seeds: list[Entry] = []
        mask = None
        for g, output in zip(given, node.outputs, strict=True):
            if g is None:
                seeds.append(full_like(output, 0))
            elif keeps_mask:
                seeds.append(g.value)
                mask = g.mask
            else:
                seeds.append(g.settled())
        symbols = map(Symbol, (*seeds, *node.inputs, *node.outputs))
        found = _guarded(self._derivative)(*symbols, **_thawed(node.attrs))
        found = found if isinstance(found, tuple | list) else [found]
        if len(found) != len(node.inputs):
            message = f"its derivative gives {len(found)} gradients for {len(node.inputs)} inputs"
            raise node.blame(GradientError(message))
        return [
            None if g is None else Cotangent(_fit_gradient(node, as_entry(g), x), mask)
            for g, x in zip(found, node.inputs, strict=True)
        ]


def _as_types(results: Any, count: int) -> list[TensorType]:
    try:
        pairs = [(x.shape, x.dtype) if hasattr(x, "dtype") else x for x in results]
        types = [
            TensorType(partial_shape(shape), None if dtype is None else numeric_dtype(dtype))
            for shape, dtype in pairs
        ]
    except (TypeError, ValueError):
        types = []
    if len(types) != count:
        raise ArgumentError(
            f"its shape rule must give (shape, dtype) {count} times, not {results!r}"
        )
    return types


def _fit_gradient(node: Node, g: Entry, x: Entry) -> Entry:
    full = node.shape if node.op.traits.elementwise else x.shape
    if g.shape not in (x.shape, full):
        message = f"its derivative gives a {g.type} for an input that is a {x.type}"
        raise node.blame(GradientError(message))
    return cast(g, g.dtype)
