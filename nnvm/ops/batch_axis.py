"""What operators' `batch` rules are written with. The batch is the first axis."""

from nnvm._core.graph.node import Entry
from nnvm.ops.views import broadcast_to, reshape


def spread(x: Entry, is_batched: bool, size: int) -> Entry:
    """`x` with a batch axis, along which it is repeated if it had none."""
    return x if is_batched else broadcast_to(x, shape=(size, *x.shape))


def align(x: Entry, is_batched: bool, rank: int) -> Entry:
    """`x` in a shape that broadcasts against a batch of arrays of this rank."""
    if not is_batched or len(x.shape) == 1 + rank:
        return x
    return reshape(x, shape=(x.shape[0], *(1,) * (1 + rank - len(x.shape)), *x.shape[1:]))
