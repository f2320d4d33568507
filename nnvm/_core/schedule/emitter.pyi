from typing import final

from nnvm._core.schedule.address_space import AddressSpace

@final
class Emitter:
    def __new__(cls, memory: AddressSpace) -> Emitter: ...
