from typing import final

HAS_TABLES: bool
IS_X86: bool
HAS_FMA: bool

@final
class Target:
    level: str
    vector_bytes: int
    vector_registers: int
    masks_bytes: bool
    is_interpreted: bool
    def __new__(cls, level: str, is_interpreted: bool) -> Target: ...

def current_target() -> Target: ...
