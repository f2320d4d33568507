"""Plans the matrix products that NumPy's loop does.

Nothing interrupts that loop, so a product of seconds is cut into blocks of its result.
"""

import itertools
import math

import numpy as np

from nnvm._core.kernels.kernel import borrowed_kernel
from nnvm._core.schedule.call_site import CallSite, Job
from nnvm._support.integers import ceil_div
from nnvm.passes.lowering.matrix_views import block_of, is_symmetric_product, transposed

# The multiplications in a block, and its shortest side: on thinner ones BLAS would lose speed.
_BLAS_BLOCKS = dict.fromkeys("fd", (2**34, 256)) | dict.fromkeys("FD", (2**32, 128))
_PLAIN_BLOCKS = (2**26, 1)
_MOST_CUTS = 64


def lower_borrowed_matmul(site: CallSite) -> list[Job]:
    (a, b), (out,) = site.inputs, site.outputs
    dtype, inner = out.layout.dtype, a.layout.shape[-1]
    kernel = borrowed_kernel(np.matmul, (dtype,) * 3, may_raise=True)
    most_products, shortest_side = _BLAS_BLOCKS.get(dtype.char, _PLAIN_BLOCKS)
    side = max(math.isqrt(most_products // inner), shortest_side)
    if math.prod(out.layout.shape[-2:]) <= side * side:
        side = max(out.layout.shape[-2:])
    is_symmetric = is_symmetric_product(a, b)

    jobs: list[Job] = []
    for rows, columns in itertools.product(*(_cut(n, side) for n in out.layout.shape[-2:])):
        target = block_of(out, rows, columns)
        if is_symmetric and columns.start < rows.start:
            jobs += site.copy(transposed(block_of(out, columns, rows)), target)
            continue
        sizes = len(rows), inner, len(columns)
        factors = [block_of(a, rows, range(inner)), block_of(b, range(inner), columns)]
        block_kernel = kernel.with_core((2, 2, 2), sizes, math.prod(sizes))
        jobs.append(site.call_kernel(block_kernel, factors, [target]))
    return jobs


def _cut(length: int, side: int) -> list[range]:
    count = min(ceil_div(length, side), _MOST_CUTS)
    return [range(length * i // count, length * (i + 1) // count) for i in range(count)]
