"""Lowers writes into an array: of pieces, and at computed positions."""

from nnvm._core.loops.ir import Function
from nnvm._core.schedule.call_site import CallSite, Job
from nnvm.ir import work


def lower_pieces(write: work.WritePieces, site: CallSite) -> list[Job]:
    (background, *pieces), (result,) = site.inputs, site.outputs
    jobs = site.copy(background, result)
    for piece, window in zip(pieces, write.windows, strict=True):
        jobs += site.copy(piece, result.through(window, piece.layout.shape))
    return jobs


def lower_scatter(scatter: work.Scatter, site: CallSite) -> list[Job]:
    (base, *operands), (result,) = site.inputs, site.outputs
    jobs = site.copy(base, result)
    if isinstance(scatter.apply, Function):
        return [*jobs, site.scatter(scatter.apply, result, operands)]
    return [*jobs, site.call_kernel(scatter.apply, operands, [result])]
