"""How a block ends, if it is not by running on: `break`, `continue` or `return`."""

from typing import NamedTuple

from nnvm.frontend.control.state import UNBOUND

# A loop goes on while the code is below BREAK.
NEXT, CONTINUE, BREAK, RETURN = range(4)


class Exit(NamedTuple):
    """`code` is traced if there are several `codes` that it can be."""

    code: object
    codes: frozenset[int]
    value: object = UNBOUND

    @classmethod
    def sure(cls, code: int, value: object = UNBOUND) -> "Exit":
        return cls(code, frozenset([code]), value)


RUNS_ON = Exit.sure(NEXT)
Outcome = Exit | None


def outcome_of(code: object, codes: frozenset[int], value: object) -> Outcome:
    if codes == RUNS_ON.codes:
        return None
    return Exit(next(iter(codes)) if len(codes) == 1 else code, codes, value)
