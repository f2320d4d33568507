"""tqdm's bar around a loop. A compiled loop tells it of some of its rounds."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from nnvm._core.calls.journal import Journal
from nnvm._core.graph.source import user_source
from nnvm.frontend.capture.purity import Manner
from nnvm.frontend.context import TraceContext
from nnvm.frontend.control.arrays import Arrays
from nnvm.frontend.control.calls import Operands
from nnvm.frontend.control.iterables import Described, Rounds, Watched
from nnvm.frontend.exports import InSlot
from nnvm.frontend.tracer import Tracer

_UPDATES = 1000


def with_progress_bar(
    trace: TraceContext[Tracer], function: Any, args: Sequence[Any], kwargs: Mapping[str, object]
) -> object:
    """What a bar of tqdm's runs over, or None for another call."""
    if str(getattr(function, "__module__", "")).partition(".")[0] != "tqdm":
        return None
    name, options = getattr(function, "__name__", ""), dict(kwargs)
    items: object
    if name in ("trange", "tnrange", "tarange"):
        items, make = Described(range, range, tuple(args), {}), functools.partial(function, 0)
    elif name.startswith("tqdm") and (args or "iterable" in options):
        items = args[0] if args else options.pop("iterable")
        make = functools.partial(function, None, *args[1:])
    else:
        return None
    if trace.bodies or not trace.runs_python:
        return items
    return Watched(items, ProgressBar(trace, make, options))


class ProgressBar:
    """`branch` runs a function where a traced condition holds."""

    branch: Callable[[object, Callable[[], None]], object]

    def __init__(
        self, trace: TraceContext[Tracer], make: Callable[..., Any], options: dict[str, object]
    ) -> None:
        self._trace, self._options = trace, options
        self._show = functools.partial(_show, make, str(user_source()))
        self.length: object = None

    def watch(self, rounds: Rounds) -> Rounds:
        count = rounds.count
        stride = (count > 0) * count // _UPDATES + 1

        def item(counter: Any) -> object:
            done = counter - rounds.start
            self.branch(done % stride == 0, lambda: self._tell(done, count, False))
            return rounds.item(counter)

        return rounds._replace(item=item)

    def close(self, is_complete: bool) -> None:
        self._tell(None if is_complete else 0, self.length, True)

    def _tell(self, done: object, total: object, is_last: bool) -> None:
        trace, values = self._trace, (self._options, done, total, is_last)
        if trace.control.is_open:
            trace.control.in_region(functools.partial(self._record, values), None)
        else:
            journal = InSlot(trace.tape.journal_slot())
            trace.steps.call(
                self._show,
                (journal, *values),
                {},
                manner=Manner.PURE,
                is_read=True,
                is_exempt=True,
                is_discarded=True,
            )

    def _record(self, values: Sequence[object], arrays: Arrays) -> None:
        operands = Operands(arrays)
        operands.use_journal()
        operands.record(self._show, list(map(operands.add, values)))


def _show(
    make: Callable[..., Any],
    place: str,
    journal: Journal,
    options: dict[str, object],
    done: int | None,
    total: int | None,
    is_last: bool,
) -> tuple[()]:
    """A bar that an earlier run of this call has closed is not drawn again."""
    bars: Any = journal.lent
    if place not in bars:
        bars[place] = make(**options) if journal.is_new_bar() else None
        if bars[place] is not None and "total" not in options:
            bars[place].total = total
    if (bar := bars[place]) is not None and not bar.disable:
        bar.update(max(((total or bar.total or 0) if done is None else done) - bar.n, 0))
        if is_last:
            bar.close()
    if is_last:
        del bars[place]
    return ()
