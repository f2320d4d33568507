"""What a Python object leads to, and whether all that can change in it is seen."""

import functools
import gc
import operator
import types
from collections.abc import Iterable

import numpy as np

from nnvm.frontend.capture.origin import is_library, package_of
from nnvm.frontend.control.signals import NotCompilable

_BOUND = (types.BuiltinFunctionType, types.MethodWrapperType)
_UNCHANGING = (
    types.ModuleType,
    types.GetSetDescriptorType,
    types.MemberDescriptorType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.EllipsisType,
    operator.attrgetter,
    operator.itemgetter,
    np.ufunc,
    type(np.sum),
    np.finfo,
    np.iinfo,
    np.errstate,
)


def is_local(cls: type) -> bool:
    """Whether a function has defined it."""
    return "<locals>" in cls.__qualname__ and not is_library(cls.__module__)


def parts_of(value: object) -> Iterable[object]:
    """For an object that has no variables of its own. One of an unknown kind is refused."""
    kind = type(value)
    if type(value) is types.FunctionType:
        cells = value.__closure__ or ()
        return (*cells, value.__defaults__, value.__kwdefaults__, vars(value))
    if issubclass(kind, tuple | frozenset):
        return (kind, *value)  # type: ignore[misc]
    if issubclass(kind, type):
        return ()
    if type(value) is types.MethodType:
        return value.__func__, value.__self__
    if type(value) is functools.partial:
        return value.func, value.args, value.keywords
    if type(value) is property:
        return value.fget, value.fset
    if kind is types.MappingProxyType:
        return gc.get_referents(value)
    if type(value) is slice:
        return value.start, value.stop, value.step
    if kind in _BOUND or kind in (staticmethod, classmethod):
        return (getattr(value, "__self__" if kind in _BOUND else "__func__"),)
    if package_of(kind.__module__) == "nnvm":
        return (vars(value).get("__wrapped__"),) if kind.__dictoffset__ else ()
    if hasattr(kind, "__next__"):
        raise NotCompilable("it can reach an iterator, whose progress cannot be seen")
    has_value = kind.__hash__ not in (None, object.__hash__)  # as only what is immutable should
    if not (has_value or kind is object or issubclass(kind, _UNCHANGING)):
        raise NotCompilable(f"it can reach a {kind.__name__}, whose changes cannot be seen")
    return ()
