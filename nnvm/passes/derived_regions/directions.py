"""Forward mode in several directions. A few go through one pass, and share the values."""

from nnvm.ir.regions.accesses import buffers_in
from nnvm.ir.regions.derived import Batch, Pushforward
from nnvm.ir.regions.statements import Allocate, Block, Buffer, View, walk
from nnvm.ops.region import integer, row_of
from nnvm.ops.views import broadcast_to
from nnvm.passes.derived_regions.batches import for_each_member, read_rows, write_rows
from nnvm.passes.derived_regions.copying import Copier, T
from nnvm.passes.derived_regions.logs import log_budget
from nnvm.passes.derived_regions.procedures import Procedure, allocated, contents_of
from nnvm.passes.derived_regions.tangents import push_forward
from nnvm.passes.regions.values import all_entries, nodes_of

_MOST_DIRECTIONS = 16
_MOST_NODES = 5000  # of all directions together, as each takes its time to plan


def push_batch(procedure: Procedure, derivative: Pushforward, batch: Batch) -> Procedure:
    count = len(procedure.inputs)
    has_one_point = not any(batch.batched[:count]) and all(batch.batched[count:])
    if has_one_point and _fits_one_pass(procedure, batch.size):
        return _in_one_pass(procedure, derivative, batch.size)
    return for_each_member(push_forward(procedure, derivative), batch)


def _fits_one_pass(procedure: Procedure, size: int) -> bool:
    """Each direction has its own copy of the code, and of the temporaries and logs."""
    body = procedure.body
    if not 0 < size <= _MOST_DIRECTIONS or any(x.grows for x in buffers_in(body)):
        return False
    owned = {x.buffer for x in walk(body) if isinstance(x, Allocate)}.difference(procedure.outputs)
    memory = sum(x.size * x.dtype.itemsize for x in owned)
    return size * memory <= log_budget() and size * len(nodes_of(all_entries(body))) <= _MOST_NODES


def _in_one_pass(procedure: Procedure, derivative: Pushforward, size: int) -> Procedure:
    pushed = push_forward(procedure, derivative, size)
    inputs, given = _split(pushed.inputs, len(procedure.inputs))
    values, tangents = _split(pushed.outputs, len(procedure.outputs))
    seeds, given_rows = _stacks_for(given, size)
    stacks, tangent_rows = _stacks_for(tangents, size)
    copier, body = Copier(), Block(map(Allocate, stacks))
    body += read_rows(given_rows, copier)
    body += write_rows(pushed, tangent_rows, copier)
    repeated = []
    for output in values:
        contents = contents_of(copier.buffer(output), body)
        repeated.append(allocated(broadcast_to(contents, shape=(size, *output.shape)), body))
    return Procedure([*inputs, *seeds], body, [*repeated, *stacks])


def _split(targets: list[T], count: int) -> tuple[list[T], list[T]]:
    return targets[:count], targets[count:]


def _stacks_for(tangents: list[T], size: int) -> tuple[list[Buffer], dict[T, View]]:
    """Also the row that stands for each of the tangents."""
    stacks = [Buffer(x.dtype, (size, *x.shape)) for x in tangents[: len(tangents) // size]]
    rows = [row_of(stack, integer(number)) for number in range(size) for stack in stacks]
    return stacks, dict(zip(tangents, rows, strict=True))
