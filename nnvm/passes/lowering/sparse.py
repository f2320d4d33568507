"""Lowers the product of a sparse matrix and dense ones."""

from nnvm._core.runtime.program import ArrayLayout
from nnvm._core.schedule.address_space import Place
from nnvm._core.schedule.call_site import CallSite, Job
from nnvm._core.schedule.schedule import compact_strides
from nnvm.ir import work

_PRODUCTS_AT_ONCE, _FEWEST_VECTORS = 2**28, 8


def lower_sparse_product(product: work.SparseProduct, site: CallSite) -> list[Job]:
    """Many vectors are taken a few at a time, so that Ctrl-C need not wait for them all."""
    node, (*matrix, x), (result,) = site.node, site.inputs, site.outputs
    vectors = node.shape[-1]
    most = max(_PRODUCTS_AT_ONCE // node.inputs[0].type.size, _FEWEST_VECTORS)
    if vectors <= most:
        return [site.call_kernel(product.kernel_for(vectors), site.inputs, site.outputs)]
    room = site.workspace(node.type.size // vectors * most * node.type.itemsize)
    jobs: list[Job] = []
    for start in range(0, vectors, most):
        count = min(most, vectors - start)
        shape = (*node.shape[:-1], count)
        strides = compact_strides(shape, node.type.itemsize)
        part = Place(*room, ArrayLayout(node.dtype, shape, strides))
        operands = [*matrix, _columns_of(x, start, count)]
        jobs.append(site.call_kernel(product.kernel_for(count), operands, [part]))
        jobs += site.copy(part, _columns_of(result, start, count))
    return jobs


def _columns_of(place: Place, start: int, count: int) -> Place:
    dtype, shape, strides = place.layout.dtype, place.layout.shape, place.layout.strides
    layout = ArrayLayout(dtype, (*shape[:-1], count), strides)
    return Place(place.buffer, place.offset + start * strides[-1], layout)
