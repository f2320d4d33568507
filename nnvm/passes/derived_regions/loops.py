"""The way back through a loop: where its rounds log, and whether they run a second time."""

from nnvm._core.graph.node import Entry
from nnvm.ir.regions.statements import Block, Buffer, For, Load, Loop, While
from nnvm.ops import ufuncs
from nnvm.ops.region import ZERO, integer, new_index, whole
from nnvm.passes.derived_regions import logs
from nnvm.passes.derived_regions.checkpoints import Checkpoints
from nnvm.passes.derived_regions.logs import Stack
from nnvm.passes.derived_regions.reruns import Rerun
from nnvm.passes.derived_regions.rounds import exact_rounds, most_rounds, most_rounds_without_error
from nnvm.passes.derived_regions.rounds_back import Incoming, RoundBack
from nnvm.passes.derived_regions.scopes import bounds_of, counter_of
from nnvm.passes.derived_regions.sweep import Reverse, Sweep
from nnvm.passes.hopes import Hope, check_of

_CACHED_BYTES = 2**25  # Beyond this, it is quicker to repeat an independent round than to log it.
_MOST_SPARE_ROUNDS = 1024  # that have rows ready, though a loop may end before them
_LARGE_ROW = 4096
_SHORT, _LARGEST_SHORT_LOG = 256, 2**16


def reverse_loop(outer: Sweep, loop: Loop, reverse: Reverse) -> Block:
    primal = outer.primal
    incoming: Incoming = {
        join: outer.shadows.memory_of(join.result)
        if isinstance(join.result, Buffer)
        else outer.take(join.result)
        for join in loop.joins
        if join.result in primal.active or join.current in primal.active
    }
    back = RoundBack(outer, loop, incoming, reverse, None)
    if _is_worth_repeating(loop, back, most_rounds_without_error(loop, primal)):
        repeating = RoundBack(
            outer, loop, incoming, reverse, Rerun(primal, outer.recall, loop, False)
        )
        back = repeating if repeating.is_sound else back

    log, most = back.log, most_rounds(loop, primal)
    if _is_hoped_short(outer, loop, back):
        is_short = ufuncs.less(counter_of(loop), integer(_SHORT))
        return _with_fixed_rows(outer, loop, back, _SHORT, [check_of(Hope.SHORT_LOOPS, is_short)])
    if _needs_checkpoints(outer, loop, back):
        rerun = Rerun(primal, outer.recall, loop, True)
        if not any(buffer.grows for buffer in rerun.state):
            return Checkpoints(outer, loop, back, rerun).write()
    is_tight = isinstance(loop, For) or most <= _MOST_SPARE_ROUNDS
    if not log.tapes or (is_tight and most * log.row_bytes <= logs.log_budget()):
        return _with_fixed_rows(outer, loop, back, most, [])
    return _with_stack(outer, loop, back)


def _is_worth_repeating(loop: Loop, back: RoundBack, most: int) -> bool:
    if not back.is_order_free or any(isinstance(x.result, Buffer) for x in loop.joins):
        return False
    diverges = any(isinstance(x, While) for x in loop.body)
    logged = most * back.log.row_bytes
    is_large = logged > logs.log_budget() or (back.has_inner_logs and logged > _CACHED_BYTES)
    return is_large or bool(back.log.stacks) or (back.has_inner_logs and diverges)


def _is_hoped_short(outer: Sweep, loop: Loop, back: RoundBack) -> bool:
    if not (isinstance(loop, While) and outer.recall.is_repeated and back.log.tapes):
        return False
    is_small = not back.log.stacks and back.log.row_bytes * _SHORT <= _LARGEST_SHORT_LOG
    is_long = most_rounds(loop, outer.primal) > _SHORT
    return is_small and is_long and Hope.SHORT_LOOPS in outer.primal.hopes


def _needs_checkpoints(outer: Sweep, loop: Loop, back: RoundBack) -> bool:
    """A small inner loop leaves that to the loop around it, unless it is sure to be long."""
    primal, log = outer.primal, back.log
    if (
        not log.stacks
        and most_rounds_without_error(loop, primal) * log.row_bytes <= logs.log_budget()
    ):
        return False
    is_outermost = not any(scope.loop for scope in outer.scope.path)
    is_sure = (exact_rounds(loop, primal) or 0) * log.row_bytes > logs.log_budget()
    may_be = Hope.SMALL_LOGS not in primal.hopes and (is_outermost or log.row_bytes >= _LARGE_ROW)
    return is_sure or may_be


def _with_fixed_rows(outer: Sweep, loop: Loop, back: RoundBack, most: int, checks: Block) -> Block:
    log, (start, stop) = outer.recall.log, bounds_of(loop)

    def row_of(counter: Entry) -> Entry:
        return log.row * integer(most) + (counter - start)

    log.absorb(back.log, most)
    forward = back.forward_loop(row_of(counter_of(loop)), checks)
    if isinstance(forward, While) and outer.recall.is_repeated:
        # Lanes that differ in their counts then go back through the same rounds, and the same rows.
        forward.longest = longest = new_index()
        outer.primal.scopes.define(longest, *outer.primal.scopes.places[loop])
        back.finish([back.backward_loop(start, longest, row_of, stop)])
    else:
        back.finish(back.shared_out(back.backward_loop(start, stop, row_of)))
    return [forward]


def _with_stack(outer: Sweep, loop: Loop, back: RoundBack) -> Block:
    stack, base, (start, stop) = Stack.of(back.log.tapes), new_index(), bounds_of(loop)
    outer.recall.log.stacks += [stack, *back.log.stacks]
    outer.primal.scopes.define(base, *outer.primal.scopes.places[loop])

    def row_of(counter: Entry) -> Entry:
        return base + (counter - start)

    back.finish(back.shared_out(back.backward_loop(start, stop, row_of)))
    row, top = row_of(counter_of(loop)), base + ufuncs.maximum(stop - start, ZERO)

    def reserving(rows: Entry) -> Block:
        if Hope.SMALL_LOGS not in outer.primal.hopes:
            return stack.reserving(rows)
        fits = ufuncs.less_equal(rows, integer(logs.log_budget() // max(stack.row_bytes, 1)))
        return [check_of(Hope.SMALL_LOGS, fits), *stack.reserving(rows)]

    ahead: Block = [Load(base, whole(stack.top), is_safe=True)]
    if isinstance(loop, While):
        return [
            *ahead,
            back.forward_loop(row, reserving(row + integer(1))),
            stack.moving_top(top),
        ]
    return [*ahead, stack.moving_top(top), *reserving(top), back.forward_loop(row, [])]
