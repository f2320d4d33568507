"""The draws from NumPy's generators that a region makes without Python."""

import ctypes
import functools
import inspect
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnvm._core.calls.journal import Journal
from nnvm._core.graph.node import Entry, as_entry
from nnvm._core.graph.source import user_source
from nnvm._core.loops.pcg import MULTIPLIER
from nnvm._core.loops.samplers import Sampler, Stream
from nnvm.frontend.control.arrays import Arrays
from nnvm.frontend.control.calls import address_entry
from nnvm.frontend.control.kinds import INT, Kind, Number, number_of, stand_in
from nnvm.frontend.exports import Deferred
from nnvm.frontend.steps.requests import Request
from nnvm.frontend.tracer import Tracer
from nnvm.ir.regions.statements import Allocate, Buffer, Call
from nnvm.ops import ufuncs
from nnvm.ops.region import integer, new_value, whole

_REAL, _WHOLE = np.dtype(float), np.dtype(np.int64)
_BITS_OF = operator.attrgetter("bit_generator")
_LARGEST_RATE = 9.2e18  # of a Poisson distribution


class _NotCovered(Exception):
    """Python has to make this draw."""


def record_draw(arrays: Arrays, request: Request) -> object:
    """None if nnvm has no rule for it, with these arguments."""
    generator, name = request.real.__self__, request.real.__name__
    cls = _RULES.get(type(generator).__name__)
    rule = getattr(cls, name, None)
    if rule is None or type(generator).__module__.partition(".")[0] != "numpy":
        return None
    try:
        inspect.signature(rule).bind(None, *request.args, **request.kwargs)
    except TypeError:
        return None
    assert cls is not None
    try:
        return rule(cls(arrays, request.callee), *request.args, **request.kwargs)
    except _NotCovered:
        return None


def _by_parameters(name: str, signature: str, **limits: str) -> Callable[..., object]:
    """The rule of a distribution. Each parameter is "any", or has the bound that fails."""

    def rule(self: "_Draws", *args: Any, **kwargs: Any) -> object:
        given = dict(zip([*limits, "size"], args, strict=False)) | kwargs
        size, values = given.pop("size", None), _DEFAULTS.get(name, {}) | given
        if values.keys() != limits.keys() or len(args) > len(limits) + 1:
            raise _NotCovered
        parameters = [self._real(values[each]) for each in limits]
        sampler, shape = _sampler(name, signature), _shape_of(size)
        for (parameter, limit), entry in zip(limits.items(), parameters, strict=True):
            self._check(entry, parameter, limit)
        return self._draw(sampler, parameters, shape, _WHOLE if "whole" in signature else _REAL)

    return rule


_DEFAULTS: dict[str, dict[str, float]] = {
    **{name: {"loc": 0.0, "scale": 1.0} for name in ("laplace", "gumbel", "logistic")},
    **{name: {"scale": 1.0} for name in ("gamma", "rayleigh")},
    "lognormal": {"mean": 0.0, "sigma": 1.0},
    "poisson": {"lam": 1.0},
}


class _Draws:
    """Its public methods are those of the generator. A rule refuses before it records a draw."""

    _INTEGERS = "bounded"
    _NORMAL = ("standard_normal", "real()")
    _EXPONENTIAL = ("standard_exponential", "real()")

    def __init__(self, arrays: Arrays, method: Any) -> None:
        self._arrays, self._recorder, self._method = arrays, arrays.recorder, method

    def random(self, size: object = None) -> Any:
        return self._draw(_sampler("", "uniform", self._is_pcg()), [], _shape_of(size))

    def standard_normal(self, size: object = None) -> Any:
        return self._draw(_sampler(*self._NORMAL, self._is_pcg()), [], _shape_of(size))

    def standard_exponential(self, size: object = None) -> Any:
        return self._draw(_sampler(*self._EXPONENTIAL), [], _shape_of(size))

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: object = None) -> object:
        (low, high), shape = self._as_floats([low, high], size)
        width = high - low
        self._require(np.isfinite(width), OverflowError("high - low range exceeds valid bounds"))
        if self._INTEGERS == "bounded":
            self._require(np.logical_not(_is_negative(width)), ValueError("high - low < 0"))
        return low + width * self.random(shape)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: object = None) -> object:
        (loc, scale), shape = self._as_floats([loc, scale], size)
        self._require(np.logical_not(_is_negative(scale)), ValueError("scale < 0"))
        return loc + scale * self.standard_normal(shape)

    def exponential(self, scale: Any = 1.0, size: object = None) -> object:
        (scale,), shape = self._as_floats([scale], size)
        self._require(np.logical_not(_is_negative(scale)), ValueError("scale < 0"))
        return scale * self.standard_exponential(shape)

    def choice(self, a: Any, size: object = None) -> object:
        if number_of(a) is not None:
            index = self._integers(0, a, size, False)
            return index if size is not None else self._recorder.trace.control.convert(int, [index])
        if not isinstance(a, list | tuple | np.ndarray) or not all(map(number_of, a[:1])):
            raise _NotCovered
        if not isinstance(a, np.ndarray) and not all(map(number_of, a)):
            raise _NotCovered
        population = self._recorder.trace.as_array(list(a) if isinstance(a, list) else a)
        return population[self._integers(0, len(population), size, False)]

    def _integers(self, low: Any, high: Any, size: object, includes_end: bool) -> Any:
        low, high = (0, low) if high is None else (low, high)
        first, last = self._whole(low), self._whole(high)
        sampler, shape = _sampler("bounded_uint64_fill", self._INTEGERS), _shape_of(size)
        facts = self._recorder.facts
        room = facts.affine(last) - facts.affine(first) - (not includes_end)
        if not facts.proves(room, asks=True):
            holds = (ufuncs.less_equal if includes_end else ufuncs.less)(first, last)
            self._recorder.check(holds, lambda _: ValueError("low >= high"))
        last = last if includes_end else last - integer(1)
        if shape is not None:
            return self._draw(sampler, [first, last], shape, _WHOLE)
        entry = new_value(_WHOLE)
        self._record(sampler, [first, last], entry)
        itself = facts.affine(entry)
        bounds = facts.bounds(first)[0], facts.bounds(last)[1]
        facts.define(entry, *bounds, itself - facts.affine(first), facts.affine(last) - itself)
        kind = Kind(_WHOLE, False) if self._INTEGERS == "bounded" else INT
        return stand_in(self._recorder.trace, Number(entry, (kind,)))

    # Parameters.

    def _real(self, value: object) -> Entry:
        number = number_of(value)
        if number is None or number.dtype.kind == "c":
            raise _NotCovered
        return self._arrays.numbers.to_float(number).entry

    def _whole(self, value: object) -> Entry:
        number = number_of(value)
        if number is None or not all(np.can_cast(kind.dtype, _WHOLE) for kind in number.kinds):
            raise _NotCovered
        if type(value) is int and not -(2**63) <= value < 2**63:
            raise _NotCovered
        return self._arrays.indexer.entry(number)

    def _as_floats(
        self, values: Sequence[Any], size: object
    ) -> tuple[list[Any], tuple[int, ...] | None]:
        """The parameters as Python's floats or as arrays of them, and the shape of the draws."""
        arrays = [x for x in values if number_of(x) is None]
        if not all(type(x) is Tracer and x.ndim and x.dtype.kind in "biuf" for x in arrays):
            raise _NotCovered
        shape, shapes = _shape_of(size), [x.shape for x in arrays]
        if shapes and shape not in (None, whole_shape := np.broadcast_shapes(shape or (), *shapes)):
            raise _NotCovered
        trace, kinds = self._recorder.trace, (Kind(_REAL, True),)
        floats = [
            x.astype(float)
            if number_of(x) is None
            else stand_in(trace, Number(self._real(x), kinds))
            for x in values
        ]
        return floats, whole_shape if shapes else shape

    def _require(self, holds: Any, error: Exception) -> None:
        entry = as_entry(np.all(holds) if np.ndim(holds) else holds)
        if not self._recorder.trace.constant_value(self._recorder.trace.to_primitives(entry)):
            self._recorder.check(entry, lambda _: type(error)(*error.args))

    def _check(self, entry: Entry, name: str, limit: str) -> None:
        value: Any = self._recorder.trace.wrap(entry)
        if limit == "< 0":
            self._require(np.logical_not(_is_negative(value)), ValueError(f"{name} < 0"))
        elif limit == "<= 0":
            self._require(np.logical_not(value <= 0), ValueError(f"{name} <= 0"))
        elif limit == "rate":
            self._require(value >= 0, ValueError("lam < 0 or lam is NaN"))
            self._require(value <= _LARGEST_RATE, ValueError("lam value too large"))
        elif limit != "any":
            holds = (value > 0 if limit == "(0, 1]" else value >= 0) & (value <= 1)
            self._require(holds, ValueError(f"{name} is not in {limit}"))

    # The statement.

    def _draw(
        self,
        sampler: Sampler,
        parameters: Sequence[Entry],
        shape: tuple[int, ...] | None,
        dtype: np.dtype[Any] = _REAL,
    ) -> Any:
        if shape is None:
            self._record(sampler, parameters, entry := new_value(dtype))
            return stand_in(self._recorder.trace, Number(entry, (Kind(dtype, True),)))
        buffer = Buffer(dtype, shape)
        self._recorder.emit(Allocate(buffer))
        self._record(sampler, parameters, whole(buffer))
        return self._arrays.tracer_for(buffer)

    def _record(self, sampler: Sampler, parameters: Sequence[Entry], target: Any) -> None:
        if self._recorder.trace.are_differentiated(parameters):
            raise _NotCovered
        operands = (self._stream(), *parameters)
        self._recorder.emit(Call(sampler, operands, (), (target,), user_source(), True))

    def _slot(self) -> int:
        """Of the generator."""
        tape, source = self._recorder.trace.tape, self._method._source
        if type(source) is Deferred:
            return int(source.parts[0]._source.slot)
        name = tape.hold("__self__")
        return self._recorder.per_region(
            ("generator", source.slot), lambda: tape.call(getattr, source.slot, name)
        )

    def _is_pcg(self) -> bool:
        trace, slot = self._recorder.trace, self._slot()
        if type(self) is not _GeneratorDraws or not _knows_pcg():
            return False
        kind = self._recorder.per_region(
            ("bits", slot), lambda: trace.branch(trace.tape.call(_BITS_OF, slot), type)
        )
        return kind is np.random.PCG64

    def _stream(self) -> Entry:
        tape, slot = self._recorder.trace.tape, self._slot()

        def open_stream() -> Entry:
            stream = tape.step(_open_stream, tape.journal_slot(), slot)
            return address_entry(self._arrays, tape.call(getattr, stream, tape.hold("address")))

        return self._recorder.per_region(("stream", slot), open_stream)


class _GeneratorDraws(_Draws):
    def integers(
        self, low: object, high: object = None, size: object = None, *, endpoint: bool = False
    ) -> object:
        return self._integers(low, high, size, bool(endpoint))

    def binomial(self, n: object, p: object, size: object = None) -> object:
        count, chance, shape = self._whole(n), self._real(p), _shape_of(size)
        sampler = _sampler("binomial", "binomial")
        self._check(chance, "p", "[0, 1]")
        self._require(self._recorder.trace.wrap(count) >= 0, ValueError("n < 0"))
        return self._draw(sampler, [count, chance], shape, _WHOLE)

    standard_cauchy = _by_parameters("standard_cauchy", "real()")
    standard_gamma = _by_parameters("standard_gamma", "real(real)", shape="< 0")
    standard_t = _by_parameters("standard_t", "real(real)", df="<= 0")
    chisquare = _by_parameters("chisquare", "real(real)", df="<= 0")
    pareto = _by_parameters("pareto", "real(real)", a="<= 0")
    weibull = _by_parameters("weibull", "real(real)", a="< 0")
    rayleigh = _by_parameters("rayleigh", "real(real)", scale="< 0")
    gamma = _by_parameters("gamma", "real(real, real)", shape="< 0", scale="< 0")
    beta = _by_parameters("beta", "real(real, real)", a="<= 0", b="<= 0")
    laplace = _by_parameters("laplace", "real(real, real)", loc="any", scale="< 0")
    gumbel = _by_parameters("gumbel", "real(real, real)", loc="any", scale="< 0")
    logistic = _by_parameters("logistic", "real(real, real)", loc="any", scale="< 0")
    lognormal = _by_parameters("lognormal", "real(real, real)", mean="any", sigma="< 0")
    vonmises = _by_parameters("vonmises", "real(real, real)", mu="any", kappa="< 0")
    poisson = _by_parameters("poisson", "whole(real)", lam="rate")
    geometric = _by_parameters("geometric", "whole(real)", p="(0, 1]")


class _LegacyDraws(_Draws):
    _INTEGERS = "masked"
    _NORMAL, _EXPONENTIAL = ("", "legacy normal"), ("", "legacy exponential")
    random_sample = _Draws.random

    def rand(self, *shape: object) -> object:
        return self.random(shape or None)

    def randn(self, *shape: object) -> object:
        return self.standard_normal(shape or None)

    def randint(self, low: object, high: object = None, size: object = None) -> object:
        return self._integers(low, high, size, False)


_RULES: dict[str, type[_Draws]] = {"Generator": _GeneratorDraws, "RandomState": _LegacyDraws}


def _is_negative(x: Any) -> Any:
    """As NumPy tests a parameter: -0.0 is, and NaN is not."""
    return np.logical_and(np.signbit(x), np.equal(x, x))


def _shape_of(size: Any) -> tuple[int, ...] | None:
    if size is None:
        return None
    shape = tuple(map(operator.index, size if isinstance(size, tuple | list) else (size,)))
    if not shape or min(shape) <= 0:
        raise _NotCovered
    return shape


@functools.cache
def _sampler(name: str, signature: str, is_inlined: bool = False) -> Sampler:
    """The library of `Generator` exports its distributions, so the stream is this NumPy's own."""
    if signature == "legacy normal" and not _gauss_offset():
        raise _NotCovered
    if not name:
        return Sampler(signature, signature, 0, is_inlined)
    library = ctypes.CDLL(inspect.getfile(np.random.Generator))
    if (function := getattr(library, f"random_{name}", None)) is None:
        raise _NotCovered
    return Sampler(name, signature, ctypes.cast(function, ctypes.c_void_p).value or 0, is_inlined)


@functools.cache
def _knows_pcg() -> bool:
    """Whether this NumPy keeps and advances the state of a PCG64 as generated code does."""
    bits = np.random.PCG64(0)
    state, step = bits.state["state"]["state"], bits.state["state"]["inc"]
    following = divmod((state * MULTIPLIER + step) % 2**128, 2**64)
    bits.random_raw()
    return Stream(bits, bits, 0).words() == [*following[::-1], *divmod(step, 2**64)[::-1]]


@functools.cache
def _gauss_offset() -> int:
    """Where a `RandomState` keeps its spare normal draw, as a marked one shows; or else 0."""
    probe, mark = np.random.RandomState(0), 0.1234567890123456
    probe.set_state((*probe.get_state()[:3], 1, mark))  # type: ignore[arg-type, index]
    memory = ctypes.string_at(id(probe), type(probe).__basicsize__)
    offset = memory.find(struct.pack("d", mark)) - 8
    return offset if offset > 0 and struct.unpack_from("i", memory, offset) == (1,) else 0


def _open_stream(journal: Journal, generator: Any) -> Stream:
    is_legacy = isinstance(generator, np.random.RandomState)
    bits = generator._bit_generator if is_legacy else generator.bit_generator
    stream = Stream(generator, bits, _gauss_offset() if is_legacy else 0)
    journal.save_generator(generator)
    return stream
