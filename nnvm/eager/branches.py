"""Remembers where Python has branched on a recorded tie, which no recording would show."""

from contextvars import ContextVar
from typing import NamedTuple

from nnvm._core.calls.storage import Storage
from nnvm._core.eager.recording import RECORDING, Record
from nnvm._core.graph.source import Source, user_source
from nnvm.frontend.syntax.checks import only_raises


class Branch(NamedTuple):
    test: Storage
    source: Source | None


class _Log(NamedTuple):
    branches: list[Branch]
    outcomes: dict[str, bool]  # the latest at each line


_LOG: ContextVar[_Log | None] = ContextVar("nnvm.branches", default=None)


def start_over() -> None:
    _LOG.set(None)


def branches_at_ties() -> list[Branch]:
    """Since recording last began."""
    log = _LOG.get()
    return log.branches if log else []


def note_branch(test: Storage, outcome: bool) -> None:
    if not (RECORDING.get() and isinstance(test._origin, Record)):
        return
    if (log := _LOG.get()) is None:
        _LOG.set(log := _Log([], {}))
    source = user_source()
    # An iteration ends within its tolerance, which is no coincidence.
    ends_loop = log.outcomes.get(str(source), outcome) != outcome
    log.outcomes[str(source)] = outcome
    if not ends_loop and _follows_tie(test._origin) and not only_raises(source):
        log.branches.append(Branch(test, source))


def _follows_tie(test: Record) -> bool:
    """The truth values may have been combined since."""
    pending, seen = [test], set()
    while pending:
        record = pending.pop()
        if record not in seen and not record.is_released and not any(record.step.varying):
            seen.add(record)
            if record.has_met_tie:
                return True
            pending += [x for x in record.sources if isinstance(x, Record)]
    return False
