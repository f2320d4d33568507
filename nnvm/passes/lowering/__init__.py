"""Lowers the nodes that run by themselves to nests and tasks."""

from nnvm._core.kernels.callback import PythonCall
from nnvm._core.kernels.kernel import Kernel
from nnvm._core.schedule.address_space import Layout
from nnvm._core.schedule.call_site import CallSite, Job
from nnvm._core.schedule.lowering import Lowering
from nnvm._core.schedule.schedule import Step
from nnvm.ir import work
from nnvm.passes.lowering import (
    borrowed_products,
    control,
    convolutions,
    pieces,
    products,
    regions,
    sparse,
)


def lower_call(lowering: Lowering, layout: Layout, step: Step) -> list[Job]:
    """Loops and branches go straight into the function that is being written."""
    node = step.call
    assert node is not None
    site = CallSite(lowering, layout, node)
    match description := node.op.kernel(node):
        case Kernel():
            return [site.call_kernel(description, site.inputs, site.outputs)]
        case PythonCall():
            return [site.call_python(description)]
        case work.MatrixProduct():
            return products.lower_matmul(description, site)
        case work.BorrowedMatrixProduct():
            return borrowed_products.lower_borrowed_matmul(site)
        case work.DirectConvolution():
            return convolutions.lower_direct(description, site)
        case work.DepthwiseConvolution():
            return convolutions.lower_depthwise(description, site)
        case work.WinogradConvolution():
            return convolutions.lower_winograd(description, site)
        case work.SparseProduct():
            return sparse.lower_sparse_product(description, site)
        case work.WritePieces():
            return pieces.lower_pieces(description, site)
        case work.Scatter():
            return pieces.lower_scatter(description, site)
        case work.Amend():
            return pieces.lower_amendment(description, site)
        case work.Scan():
            control.lower_scan(description, site)
        case work.While():
            control.lower_while(description, site)
        case work.Cond():
            control.lower_cond(description, site)
        case work.Statements():
            step.notes[:] = regions.lower_region(description.region, site, layout.schedule)
        case _:
            raise NotImplementedError(f"no lowering of {type(description).__name__}")
    return []
