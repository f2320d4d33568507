"""Lowers writes into an array: of pieces, at computed positions, and by Python."""

from nnvm._core.kernels.callback import PythonCall
from nnvm._core.schedule.call_site import CallSite, Job
from nnvm.ir import work


def lower_pieces(write: work.WritePieces, site: CallSite) -> list[Job]:
    (background, *pieces), (result,) = site.inputs, site.outputs
    jobs = site.copy(background, result)
    for piece, window in zip(pieces, write.windows, strict=True):
        jobs += site.copy(piece, result.through(window, piece.layout.shape))
    return jobs


def lower_scatter(scatter: work.Scatter, site: CallSite) -> list[Job]:
    jobs = site.copy(site.inputs[0], site.outputs[0])
    if scatter.kernel is not None:
        jobs.append(site.call_kernel(scatter.kernel, site.inputs[1:], site.outputs))
    return jobs


def lower_amendment(amend: work.Amend, site: CallSite) -> list[Job]:
    jobs: list[Job] = []
    for position, output in enumerate(site.outputs, 1):
        jobs += site.copy(site.inputs[position], output)
        site.inputs[position] = output
    return [*jobs, site.call_python(PythonCall(amend.function, False, is_conditional=True))]
