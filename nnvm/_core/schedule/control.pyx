"""Lowers loops and branches, with their bodies inlined.

A tiny array that is carried, or comes out of a branch, is a set of values. A larger carried one
stays in its memory if the body updates it in place, and otherwise moves between two.
"""

cimport cython

from nnvm._core.loops.builder cimport Builder
from nnvm._core.loops.forms cimport part_types
from nnvm._core.loops.ir cimport NONE, Opcode, Type, instruction, size_of
from nnvm._core.runtime.loop cimport POLL_BUDGET
from nnvm._core.runtime.program cimport ArrayLayout
from nnvm._core.schedule.address_space cimport Layout
from nnvm._core.schedule.call_site cimport CallSite
from nnvm._core.schedule.emitter cimport FORGET, WRITE_BACK, Emitter
from nnvm._core.schedule.lowering cimport Lowering
from nnvm._core.schedule.tiling cimport MOST_SCALARS

import math

from nnvm._core.schedule.address_space import Place

cdef enum:
    ROUND_WORK = 10
    UNKNOWN_WORK = 1_000_000  # of a loop that may take any time, so that the GIL is let go


def lower_loop(
    CallSite site not None, Py_ssize_t fixed, Py_ssize_t carried, plan_body, plan_test=None,
    Py_ssize_t rounds=0, bint reverse=False,
):
    """The site's inputs are `fixed` arrays, then `carried` ones, then those whose rows are walked.
    Its outputs are the carried ones, then those whose rows the body gives.

    The loop goes on while its test holds or, with none, for `rounds`. A plan takes the layouts of
    a body's inputs, and for each that may be overwritten the output that follows it. It gives a
    `Layout`, and the nodes of those inputs.
    """
    cdef _Region region = _Region(site, fixed)
    cdef _Loop loop = _Loop(region, fixed, carried, rounds, reverse)
    loop.write(plan_body, plan_test)
    region.leave()


def lower_branch(CallSite site not None, plan_if_true, plan_if_false):
    """The site's first input chooses the body that takes the others."""
    cdef _Region region = _Region(site, len(site.inputs))
    cdef Builder builder = region.emitter.builder
    cdef list inputs = site.inputs[1:], sides = []
    cdef list outputs = [None if _is_tiny(place) else place for place in site.outputs]
    cdef int flag = builder.with_number(Opcode.NOT_EQUAL, region.read(site.inputs[0])[0], 0)
    for opcode, plan in ((Opcode.BRANCH, plan_if_true), (Opcode.OTHERWISE, plan_if_false)):
        builder.add(instruction(opcode, Type.VOID, 1, NONE if sides else flag, NONE, NONE))
        region.enter()
        sides.append(region.inline(plan([place.layout for place in inputs], {}), inputs, outputs))
    builder.end()
    merged = [
        [
            builder.add(instruction(Opcode.MERGE, builder.code[<int>a].type, 1, a, b, NONE))
            for a, b in zip(*pair)
        ]
        for pair in zip(*sides)
    ]
    region.leave()
    for place, values in zip(site.outputs, merged):
        region.write(place, values)


@cython.final
cdef class _Region:
    """What a loop and a branch share. Inside, only the tiny `fixed` inputs start as held."""

    cdef CallSite site
    cdef Lowering lowering
    cdef Emitter emitter
    cdef dict outside
    cdef list known

    def __cinit__(self, CallSite site, Py_ssize_t fixed):
        self.site, self.lowering, self.emitter = site, site.lowering, site.lowering.open_function()
        self.lowering.depth += 1
        self.outside = self.emitter.held
        self.known = [(place, self.read(place)) for place in site.inputs[:fixed] if _is_tiny(place)]
        for place in site.inputs[:fixed]:
            self.sync(place, WRITE_BACK)
        for place in site.outputs:
            if not _is_tiny(place):
                self.sync(place, WRITE_BACK | FORGET)

    cdef enter(self):
        self.emitter.held = {}
        for place, values in self.known:
            for (offset, _), value in zip(_items_of(place), values):
                self.emitter.hold(place.buffer, offset, value, False)

    cdef leave(self):
        self.emitter.held = self.outside
        self.lowering.depth -= 1

    cdef list inline(self, tuple plan, list inputs, list outputs):
        """Writes a body. Returns the values of each output that was given no place."""
        cdef Layout layout = plan[0]
        cdef Py_ssize_t used_bytes = self.lowering.memory.used_bytes
        addresses = {node: place[:2] for node, place in zip(plan[1], inputs)}
        layout.bind(self.lowering.memory, addresses, [place and place[:2] for place in outputs])
        self.lowering.add_steps(layout)
        cdef list values = []
        for entry, place in zip(layout.schedule.index.outputs, outputs):
            values.append(self.read(layout.locate(entry)) if place is None else [])
            if place is not None:
                self.sync(place, WRITE_BACK)
        self.lowering.release(used_bytes)
        return values

    cdef list read(self, place):
        return [self.emitter.read(place.buffer, offset, type) for offset, type in _items_of(place)]

    cdef write(self, place, list values):
        for (offset, _), value in zip(_items_of(place) if values else (), values):
            self.emitter.write(place.buffer, offset, value)

    cdef sync(self, place, int action):
        low, high = place.layout.byte_range()
        self.emitter.sync(place.buffer, place.offset + low, place.offset + high, action)

    cdef copy(self, source, target):
        for nest in self.site.copy(source, target):
            self.lowering.add(nest)
        self.sync(target, WRITE_BACK | FORGET)

    cdef int address(self, place) except -1:
        pointer = self.emitter.pointer(place.buffer)
        return self.emitter.builder.with_number(Opcode.ADD, pointer, place.offset)

    cdef object moving(self, int address, ArrayLayout layout):
        """The place of an array whose address the loop computes."""
        buffer = self.lowering.memory.add_buffer(layout)
        self.emitter.pointers[buffer] = address
        return Place(buffer, 0, layout)

    cdef object workspace(self, ArrayLayout layout):
        return Place(*self.site.workspace(layout.byte_range()[1]), layout)


@cython.final
cdef class _Loop:
    cdef _Region region
    cdef Builder builder
    cdef list fixed, starts, walked, results, stacks
    cdef Py_ssize_t rounds
    cdef bint reverse

    def __cinit__(self, _Region region, fixed, carried, Py_ssize_t rounds, bint reverse):
        inputs, outputs = region.site.inputs, region.site.outputs
        self.region, self.builder = region, region.emitter.builder
        self.fixed, self.starts = inputs[:fixed], inputs[fixed:fixed + carried]
        self.walked = inputs[fixed + carried:]
        self.results, self.stacks = outputs[:carried], outputs[carried:]
        self.rounds, self.reverse = rounds, reverse

    cdef write(self, plan_body, plan_test):
        cdef _Region region = self.region
        cdef Emitter emitter = region.emitter
        cdef Builder builder = self.builder
        cdef list layouts = [place.layout for place in self.fixed + self.results]
        layouts += [_row_of(place) for place in self.walked]
        overwritable = {
            len(self.fixed) + number: number
            for number, place in enumerate(self.results) if not _is_tiny(place)
        }
        cdef tuple body = plan_body(layouts, overwritable)
        cdef list in_place = [
            (<Layout>body[0]).share_storage(body[1][len(self.fixed) + number], number)
            for number in range(len(self.results))
        ]
        cdef list initial = [
            self.start(number, in_place[number], plan_test is None)
            for number in range(len(in_place))
        ]
        for place in self.walked:
            region.sync(place, WRITE_BACK)
        for place in self.stacks:
            region.sync(place, WRITE_BACK | FORGET)
        cdef int counter = NONE
        cdef double work_before = emitter.loop.work

        if plan_test is None:
            counter = builder.begin_for(
                builder.constant(Type.I64, 0), builder.constant(Type.I64, self.rounds), 1
            )
        else:
            builder.add(instruction(Opcode.LOOP, Type.VOID, 1, NONE, NONE, NONE))
        cdef list phis = [[builder.phi(value) for value in values] for values in initial]
        region.enter()
        cdef list inputs = list(self.fixed), outputs = []
        for result, values, is_in_place in zip(self.results, phis, in_place):
            current, following = self.places_of(result, values, is_in_place)
            inputs.append(current)
            outputs.append(following)
        inputs += [self.row(place, counter) for place in self.walked]
        outputs += [self.row(place, counter) for place in self.stacks]
        if plan_test is not None:
            flag = region.inline(plan_test(layouts, {}), inputs, [None])[0][0]
            flag = builder.with_number(Opcode.NOT_EQUAL, flag, 0)
            builder.add(instruction(Opcode.WHILE, Type.VOID, 1, flag, NONE, NONE))
        cdef list carried = region.inline(body, inputs, outputs)
        for result, values, following in zip(self.results, phis, carried):
            for phi, value in zip(values, following if _is_tiny(result) else values[::-1]):
                builder.code[<int>phi].operands[1] = value

        cdef double work = emitter.loop.work - work_before + ROUND_WORK
        emitter.loop.work = work_before + (
            work * self.rounds if plan_test is None else work + UNKNOWN_WORK
        )
        if plan_test is not None or work * self.rounds > POLL_BUDGET:
            emitter.spend(work)
        builder.end()
        cdef list finals = [[builder.result(phi) for phi in values] for values in phis]
        emitter.held = region.outside
        for result, values in zip(self.results, finals):
            if _is_tiny(result):
                region.write(result, values)
            elif values and plan_test is not None:
                region.copy(region.moving(values[0], result.layout), result)

    cdef list start(self, Py_ssize_t number, bint is_in_place, bint is_counted):
        """The first values of a carried array's phis: its items, or its two places' addresses."""
        cdef _Region region = self.region
        start, result = self.starts[number], self.results[number]
        if _is_tiny(result):
            return region.read(start)
        if is_in_place:
            region.copy(start, result)
            return []
        # With a known count of rounds, the last one writes to the result.
        places = [
            region.workspace(result.layout),
            result if is_counted else region.workspace(result.layout),
        ]
        if self.rounds % 2 == 0:
            places.reverse()
        region.copy(start, places[0])
        return [region.address(place) for place in places]

    cdef tuple places_of(self, result, list phis, bint is_in_place):
        """Where the body finds a carried array, and where it leaves the next."""
        cdef _Region region = self.region
        if _is_tiny(result):
            place = region.workspace(result.layout)
            region.write(place, phis)
            return place, None
        if is_in_place:
            return result, result
        return region.moving(phis[0], result.layout), region.moving(phis[1], result.layout)

    cdef object row(self, place, int counter):
        cdef Py_ssize_t stride = place.layout.strides[0]
        if self.reverse:
            place = place._replace(offset=place.offset + (self.rounds - 1) * stride)
            stride = -stride
        cdef int distance = self.builder.with_number(Opcode.MULTIPLY, counter, stride)
        address = self.builder.apply(Opcode.ADD, self.region.address(place), distance)
        return self.region.moving(address, _row_of(place))


cdef bint _is_tiny(place) except -1:
    return math.prod(place.layout.shape) <= MOST_SCALARS


cdef ArrayLayout _row_of(place):
    return ArrayLayout(place.layout.dtype, place.layout.shape[1:], place.layout.strides[1:])


cdef list _items_of(place):
    """The offset and type of each part of each item, in C order and as memory holds them."""
    cdef tuple types = part_types(place.layout.dtype)
    cdef int type = Type.U8 if types[0] == Type.BOOL else types[0]
    cdef list offsets = [place.offset]
    sizes, strides = (*place.layout.shape, len(types)), (*place.layout.strides, size_of(type))
    for size, stride in zip(sizes, strides):
        offsets = [offset + number * stride for offset in offsets for number in range(size)]
    return [(offset, type) for offset in offsets]
