"""How the tracing of a loop or branch is cut short. No `except Exception` of the user's sees it."""

from nnvm._core.graph.source import user_source


class NotCompilable(BaseException):
    """The construct has to run in Python. With `after_first_round`, only its start may have to."""

    def __init__(self, cause: str, after_first_round: bool = False) -> None:
        super().__init__(cause)
        self.cause, self.after_first_round = cause, after_first_round
        self.source = user_source()


class Raised(BaseException):
    """The block ends in an error, for which a statement has been recorded."""


class NeedsMemory(BaseException):
    """A list grows, or is written to at computed places, so it has to be held in memory."""

    def __init__(self, items: object, *layout: object) -> None:
        """`layout` is that of a row which the list has to take."""
        self.items, self._layout = items, layout

    def take(self) -> list[object]:
        """The frames of its traceback refer to the list too, and have to let go."""
        items, self.items, self.__traceback__ = self.items, None, None
        return [items, *self._layout]


class NeedsPython(BaseException):
    """What a region has left cannot serve what follows, so the trace starts again without any."""

    def __init__(self, cause: str) -> None:
        self.cause = cause
