from typing import final

@final
class Stream: ...

@final
class Term: ...

@final
class Nest:
    def __new__(cls, extents: tuple[int, ...], whole_axis: int = -1) -> Nest: ...
