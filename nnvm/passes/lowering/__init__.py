"""Turns operators' descriptions of work, from `nnvm.ir.work`, into tasks.

`lower_work(description, site)` gives the tasks of one node.
"""

from nnvm._core.runtime.task import Task
from nnvm._core.schedule.call_site import CallSite
from nnvm.ir import work
from nnvm.passes.lowering import borrowed_products, control, convolutions, pieces, products, sparse


def lower_work(description: work.Work, site: CallSite) -> list[Task]:
    match description:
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
        case work.Scan():
            return control.lower_scan(site)
        case work.While():
            return control.lower_while(site)
        case work.Cond():
            return control.lower_cond(site)
    raise NotImplementedError(f"no lowering of {type(description).__name__}")
