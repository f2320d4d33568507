from typing import final

from numpy.random import BitGenerator

@final
class Stream:
    def __new__(cls, generator: object, bits: BitGenerator, gauss_offset: int) -> Stream: ...
    @property
    def address(self) -> int: ...
    def words(self) -> list[int]: ...

@final
class Sampler:
    name: str
    tables: object
    def __new__(
        cls, name: str, signature: str, function: int, is_inlined: bool = False
    ) -> Sampler: ...
