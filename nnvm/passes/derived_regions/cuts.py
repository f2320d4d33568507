"""Chooses between logging values and computing them again, as a minimum cut."""

import itertools
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T", bound=Hashable)


class Price(NamedTuple, Generic[T]):
    """Of one value. To compute it again, its `inputs` are needed too."""

    to_log: float
    to_repeat: float
    inputs: Sequence[T]


def cheapest_to_log(prices: Mapping[T, Price[T]], needed: Iterable[T]) -> set[T]:
    """Those that are best not computed again. The needed, and the inputs of the others, are logged.

    Each value is two vertices, for its computation and for its result. A computation costs
    something on the side of the sink, and so does a result that is there without it.
    """
    numbers = {value: 2 * n for n, value in enumerate(prices)}
    room: list[dict[int, float]] = [{} for _ in range(2 * len(prices))]
    for value, price in prices.items():
        start = numbers[value]
        room[start][start + 1] = price.to_log
        for given in price.inputs:
            room[numbers[given] + 1][start] = math.inf
    sinks = {numbers[value] + 1 for value in needed}
    cut_off: set[int] = set()
    for value, price in prices.items():
        supply = price.to_repeat
        while supply > 0 and (path := _path_to(sinks, numbers[value], room, cut_off)):
            edges = list(itertools.pairwise(path))
            flow = min(supply, *(room[a][b] for a, b in edges))
            supply -= flow
            for a, b in edges:
                room[a][b] -= flow
                room[b][a] = room[b].get(a, 0) + flow
    return {value for value, number in numbers.items() if number in cut_off}


def _path_to(
    sinks: set[int], start: int, room: list[dict[int, float]], cut_off: set[int]
) -> list[int]:
    """Where there is none, all that the start reaches is added to `cut_off`."""
    before = {start: start}
    frontier = [] if start in cut_off else [start]
    for vertex in frontier:
        if vertex in sinks:
            path = [vertex]
            while path[-1] != start:
                path.append(before[path[-1]])
            return path[::-1]
        for other, free in room[vertex].items():
            if free > 0 and other not in before and other not in cut_off:
                before[other] = vertex
                frontier.append(other)
    cut_off.update(before)
    return []
