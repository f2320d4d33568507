from typing import final

@final
class Body: ...
