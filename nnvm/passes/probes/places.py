"""Where a probe keeps the bits of a buffer, and which of them an access may reach."""

from nnvm._core.graph.node import Entry
from nnvm.ir.regions.statements import Block, Buffer, View
from nnvm.ops.region import ZERO, whole
from nnvm.ops.views import broadcast_to, reshape
from nnvm.passes.derived_regions.procedures import loaded
from nnvm.passes.probes.bit_sets import BITS, union_along, union_of_all
from nnvm.passes.probes.bounds import view_inside
from nnvm.passes.probes.knowledge import Knowledge
from nnvm.passes.probes.values import Values


class Places:
    """A list whose rows cannot be told apart has one set for all of them."""

    def __init__(self, knowledge: Knowledge, values: Values) -> None:
        self._knowledge, self._values = knowledge, values
        self._twins: dict[Buffer, Buffer] = {}

    def twin(self, buffer: Buffer) -> Buffer:
        if buffer in self._twins:
            return self._twins[buffer]
        if buffer in self._knowledge.blurred:
            twin = Buffer(BITS, ())
        else:
            steps = [stride // buffer.dtype.itemsize for stride in buffer.strides]
            twin = Buffer(BITS, buffer.shape, tuple(step * BITS.itemsize for step in steps))
            if buffer.grows:
                twin.let_grow(BITS.type(0))
        self._twins[buffer] = twin
        return twin

    def is_exact(self, view: View) -> bool:
        return self._knowledge.knows(*view.starts) and not self._knowledge.is_blurred(view.buffer)

    def read(self, view: View, block: Block) -> Entry:
        sets = loaded(self.reach(view, block), block)
        if self._knowledge.is_blurred(view.buffer):
            return broadcast_to(union_of_all(sets), shape=view.shape)
        rank = len(view.shape)
        sets = union_along(sets, range(rank, len(sets.shape)))
        return broadcast_to(reshape(sets, shape=sets.shape[:rank]), shape=view.shape)

    def fitted(self, sets: Entry, view: View, reach: View) -> Entry:
        """What is stored to the view, in a shape that broadcasts to that of its reach."""
        if self._knowledge.is_blurred(view.buffer):
            return union_of_all(sets)
        sets, rank = broadcast_to(sets, shape=view.shape), len(view.shape)
        sets = union_along(sets, [axis for axis in range(rank) if reach.shape[axis] == 1])
        return reshape(sets, shape=(*sets.shape, *(1,) * (len(reach.shape) - rank)))

    def reach(self, view: View, block: Block) -> View:
        """After the axes of the view, it has one for each dimension with an unknown index."""
        knowledge = self._knowledge
        if knowledge.is_blurred(view.buffer):
            return whole(self.twin(knowledge.root_of(view.buffer)))
        starts, moves, sizes = list(view.starts), list(view.moves), list[int]()
        for dim, size in enumerate(view.buffer.shape):
            if knowledge.knows(starts[dim]):
                starts[dim] = self._values.known(starts[dim])
                continue
            starts[dim] = ZERO
            moves[dim] = (len(view.shape) + len(sizes), 1) if size != 1 else (-1, 0)
            sizes.append(size)
        moving = {axis for axis, _ in moves}
        shape = [size if axis in moving else 1 for axis, size in enumerate(view.shape)]
        widened = View(self.twin(view.buffer), tuple(starts), tuple(moves), (*shape, *sizes))
        return view_inside(widened, block)
