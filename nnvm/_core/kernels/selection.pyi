from nnvm._core.kernels.kernel import Kernel

COMPRESS: Kernel
EXPAND: Kernel
POSITIONS: Kernel
