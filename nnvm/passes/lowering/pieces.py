"""Lowers a write of pieces into an array."""

from nnvm._core.runtime.task import Task
from nnvm._core.schedule.call_site import CallSite
from nnvm.ir import work


def lower_pieces(write: work.WritePieces, site: CallSite) -> list[Task]:
    (background, *pieces), (result,) = site.inputs, site.outputs
    tasks = site.copy(background, result)
    for piece, window in zip(pieces, write.windows, strict=True):
        tasks += site.copy(piece, result.through(window, piece.layout.shape))
    return tasks
