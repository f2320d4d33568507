"""A loop nest before its loops are chosen: a domain, and the terms to compute at each point."""

cimport cython
from libc.stdint cimport uint64_t

from nnvm._core.loops.ir cimport Function

import itertools

cdef enum:
    STREAM_COST = 2


@cython.final
@cython.no_gc
cdef class Stream:
    """Where the item for each point of the domain lies. `strides` has one for each axis.

    The two parts of a complex item are `part_stride` apart, and each chunk of the nest adds
    `chunk_stride`. A kernel may walk further axes of its own, the core. A foreign stream is
    unaligned or byte-swapped, which kernels cannot read.
    """

    cdef Stream moved(self, Py_ssize_t distance, tuple strides):
        cdef Stream other = new_stream(self.buffer, self.offset + distance, strides, self.dtype)
        other.core_shape, other.core_strides = self.core_shape, self.core_strides
        other.is_foreign, other.chunk_stride = self.is_foreign, self.chunk_stride
        return other

    cdef uint64_t axes(self):
        cdef uint64_t axes = 0
        cdef int axis
        for axis in range(len(self.strides)):
            if self.strides[axis]:
                axes |= <uint64_t>1 << axis
        return axes


cdef Stream new_stream(Py_ssize_t buffer, Py_ssize_t offset, tuple strides, dtype):
    cdef Stream stream = Stream.__new__(Stream)
    stream.buffer, stream.offset, stream.strides, stream.dtype = buffer, offset, strides, dtype
    stream.itemsize, stream.core_shape, stream.core_strides = dtype.itemsize, (), ()
    return stream


@cython.final
@cython.no_gc
cdef class Term:
    """A value or an effect that varies along `axes`. `how` is its form, kernel or reducer."""


@cython.final
@cython.no_gc
cdef class Nest:
    """Axes are listed from the outermost in memory, and terms after their operands.

    REDUCE terms run along `whole_axis`. An ordered nest scatters, so its points are taken in
    turn. One that `is_one_call` only calls a kernel, which takes any strides.
    """

    def __cinit__(self, tuple extents not None, int whole_axis=-1):
        self.extents, self.whole_axis, self.terms = extents, whole_axis, []

    def __dealloc__(self):
        # Freeing a long chain of terms from its end would recurse.
        for term in self.terms or ():
            (<Term>term).operands = (<Term>term).instances = None

    cdef Term add(self, Kind kind, tuple operands, how, dtype, Stream stream, double cost):
        cdef Term term = Term.__new__(Term)
        term.kind, term.operands, term.how, term.dtype = kind, operands, how, dtype
        term.stream, term.cost = stream, cost
        if stream is not None:
            term.axes = stream.axes()
        else:
            for operand in operands:
                term.axes |= (<Term>operand).axes
        self.terms.append(term)
        return term

    cdef Term constant(self, number):
        return self.add(CONSTANT, (), number, number.dtype, None, 0)

    cdef Term load(self, Stream stream):
        return self.add(LOAD, (), None, stream.dtype.newbyteorder("="), stream, STREAM_COST)

    cdef Term store(self, Term value, Stream stream):
        return self.add(STORE, (value,), None, stream.dtype, stream, STREAM_COST)

    cdef Term reduce(self, Term value, uint64_t axes, reducer, Stream stream):
        """Into the stream if there is one, and otherwise as a value."""
        cdef Kind kind = REDUCE if stream is None else TOTAL
        cdef Term term = self.add(kind, (value,), reducer, value.dtype, stream, STREAM_COST)
        term.reduced, term.axes = axes, term.axes & ~axes
        return term

    cdef double size(self):
        cdef double size = 1
        for extent in self.extents:
            size *= extent
        return size

    cdef double cost(self):
        """That of one point, in additions."""
        cdef Term term
        cdef double cost = 0
        for term in self.terms:
            if term.axes | term.reduced or not self.extents:
                cost += term.cost
        return max(cost, 1)

    cdef Nest merged(self):
        """Drops the axes that nothing moves along, and joins neighbours that all walk as one."""
        cdef Term term
        cdef uint64_t used = 0
        cdef set strides = set(), reductions = set()
        for term in self.terms:
            used |= term.axes | term.reduced
            if term.stream is not None:
                strides.add(term.stream.strides)
            if term.reduced:
                reductions.add(term.reduced)
        cdef list kept = [], extents = []  # of each new axis, the innermost old one
        cdef int axis, outer
        for axis in range(len(self.extents)):
            extent = self.extents[axis]
            if extent == 1 or not has_axis(used, axis):
                continue
            outer = kept[-1] if kept else -1
            if outer >= 0 and self.whole_axis not in (axis, outer):
                if all([each[outer] == each[axis] * extent for each in strides]):
                    if all([has_axis(each, outer) == has_axis(each, axis) for each in reductions]):
                        extent *= extents.pop()
                        kept.pop()
            kept.append(axis)
            extents.append(extent)
        if len(kept) < len(self.extents):
            _keep_axes(self, kept, tuple(extents))
        return self

    cdef Nest unrolled(self, uint64_t axes):
        """A nest without these axes, which has a term for each position along them."""
        if not axes:
            return self
        cdef Nest nest = Nest(self.extents, self.whole_axis)
        nest.is_ordered = self.is_ordered
        cdef list short = [axis for axis in range(len(self.extents)) if has_axis(axes, axis)]
        cdef list points = list(itertools.product(*[range(self.extents[axis]) for axis in short]))
        cdef dict firsts = {}
        cdef Term term
        cdef Py_ssize_t number
        for term in self.terms:
            term.instances = [None] * len(points)
            for number, first in enumerate(_first_alike(firsts, points, short, term.axes & axes)):
                if first == number:
                    term.instances[number] = _instance(nest, term, short, points, number, firsts)
                else:
                    term.instances[number] = term.instances[first]
        nest.terms = _by_first_use(nest.terms)
        kept = [axis for axis in range(len(self.extents)) if not has_axis(axes, axis)]
        _keep_axes(nest, kept, tuple([self.extents[axis] for axis in kept]))
        return nest


cdef int code_size(Term term) except -1:
    """About how many instructions the term becomes."""
    return (<Function>term.how).size if type(term.how) is Function else 2


cdef list _by_first_use(list terms):
    """Each position's values are finished before the next one's, so that few are alive at once."""
    cdef dict ordered = {}
    cdef list pending
    cdef Term term, operand
    for term in terms:
        pending = [] if term.kind == APPLY else [term]
        while pending:
            for operand in (<Term>pending[-1]).operands:
                if operand not in ordered:
                    pending.append(operand)
                    break
            else:
                ordered[pending.pop()] = None
    return list(ordered)


cdef _keep_axes(Nest nest, list kept, tuple extents):
    cdef Term term
    for term in nest.terms:
        term.axes, term.reduced = _renumber(term.axes, kept), _renumber(term.reduced, kept)
        if term.stream is not None:
            strides = tuple([term.stream.strides[axis] for axis in kept])
            term.stream = term.stream.moved(0, strides)
    nest.extents = extents
    nest.whole_axis = kept.index(nest.whole_axis) if nest.whole_axis in kept else -1


cdef uint64_t _renumber(uint64_t axes, list kept):
    cdef uint64_t renumbered = 0
    cdef int new
    for new in range(len(kept) if axes else 0):
        renumbered |= <uint64_t>has_axis(axes, kept[new]) << new
    return renumbered


cdef list _first_alike(dict known, list points, list short, uint64_t axes):
    """For each point, the number of the first one that has the same positions along `axes`."""
    if axes not in known:
        slots = [slot for slot, axis in enumerate(short) if has_axis(axes, axis)]
        seen = {}
        known[axes] = [
            seen.setdefault(tuple([point[slot] for slot in slots]), number)
            for number, point in enumerate(points)
        ]
    return known[axes]


cdef Term _instance(Nest nest, Term term, list short, list points, Py_ssize_t number, dict firsts):
    cdef Stream stream = term.stream
    cdef uint64_t axes = 0
    cdef Py_ssize_t distance = 0
    for axis, position in zip(short, points[number]):
        axes |= <uint64_t>1 << <int>axis
        if stream is not None:
            distance += position * stream.strides[axis]
    if stream is not None:
        stream = stream.moved(distance, stream.strides)
    if not term.reduced:
        operands = tuple([(<Term>operand).instances[number] for operand in term.operands])
        instance = nest.add(term.kind, operands, term.how, term.dtype, stream, term.cost)
        instance.axes = term.axes
        return instance

    cdef list values = (<Term>term.operands[0]).instances
    cdef list alike = _first_alike(firsts, points, short, axes & ~term.reduced)
    cdef Term value = _combine_pairwise(
        nest, [values[other] for other in range(len(points)) if alike[other] == number], term
    )
    if term.reduced & ~axes:
        return nest.reduce(value, term.reduced & ~axes, term.how, stream)
    if term.how.subtract is not None:  # a sum of negative zeros is 0.0
        value = _combine_pairwise(nest, [value, nest.constant(term.how.identity)], term)
    return value if stream is None else nest.store(value, stream)


cdef Term _combine_pairwise(Nest nest, list values, Term reduction):
    form = reduction.how.combine
    while len(values) > 1:
        pairs = zip(values[::2], values[1::2])
        combined = [nest.add(APPLY, pair, form, reduction.dtype, None, 1) for pair in pairs]
        values = combined + values[2 * len(combined):]
    return values[0]
