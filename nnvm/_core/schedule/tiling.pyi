from typing import final

@final
class Tiling: ...
