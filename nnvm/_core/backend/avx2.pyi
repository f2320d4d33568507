from typing import Never

from nnvm._core.backend.x86 import X86

class AVX2(X86):
    def __init__(self, *args: Never, **kwargs: Never) -> None: ...
