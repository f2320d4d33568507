from typing import final

@final
class Assembler:
    size: int
