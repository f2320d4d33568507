from nnvm._core.kernels.kernel import Kernel

COMPRESS: Kernel
EXPAND: Kernel

def part_kernel(itemsize: int, imaginary: bool) -> Kernel: ...
