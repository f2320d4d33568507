from typing import Never, final

from nnvm._core.backend.avx2 import AVX2

@final
class AVX512(AVX2):
    def __init__(self, *args: Never, **kwargs: Never) -> None: ...
