from typing_extensions import disjoint_base

from nnvm._core.schedule.emitter import Emitter
from nnvm._core.schedule.nest import Nest
from nnvm._core.schedule.tiling import Tiling

@disjoint_base
class Cursor:
    def __new__(cls, emitter: Emitter, nest: Nest, tiling: Tiling) -> Cursor: ...
