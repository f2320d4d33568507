from typing import final

from nnvm._core.runtime.task import Task

@final
class Loop(Task):
    chunks: int
