"""How many rounds a loop takes, at most and probably, and how much work that is."""

from nnvm.ir.regions.affine import Affine
from nnvm.ir.regions.statements import Compound, For, If, Loop
from nnvm.passes.derived_regions.primal import Primal
from nnvm.passes.derived_regions.scopes import counter_of
from nnvm.passes.regions.costs import Costs

UNBOUNDED = 2**62
_FEW, _MOST_TRUSTED = 4, 2**24
_BACKWARD = 3  # operations for each on the way forward


def _length(loop: For, primal: Primal) -> Affine:
    return primal.affines[loop.stop] - primal.affines[loop.start]


def exact_rounds(loop: Loop, primal: Primal) -> int | None:
    if not isinstance(loop, For) or (length := _length(loop, primal)).terms:
        return None
    return max(length.constant, 0)


def most_rounds(loop: Loop, primal: Primal) -> int:
    exact = exact_rounds(loop, primal)
    most = loop.most_rounds if exact is None else exact
    return UNBOUNDED if most is None else min(most, UNBOUNDED)


def most_rounds_without_error(loop: Loop, primal: Primal) -> int:
    by_index = (
        Costs(primal.affines, {}, 0).most_rounds(loop) if isinstance(loop, For) else UNBOUNDED
    )
    return min(by_index, most_rounds(loop, primal))


def likely_rounds(loop: Loop, primal: Primal) -> float:
    """Few, unless only arguments and the loops around decide it."""
    if (exact := exact_rounds(loop, primal)) is not None:
        return exact
    if not isinstance(loop, For):
        return _FEW
    around = [x.loop for x in primal.scopes.places[loop][0].path if x.loop]
    is_regular = _length(loop, primal).terms.keys() <= {*primal.inputs, *map(counter_of, around)}
    most = most_rounds_without_error(loop, primal)
    return most / 2 if is_regular and most <= _MOST_TRUSTED else _FEW


def likely_work(statement: Compound, primal: Primal) -> float:
    """In simple operations, on the way back."""
    work = 0.0
    for scope in primal.scopes.inside[statement]:
        nodes = [node for each in scope.nodes.values() for node in each]
        work += _BACKWARD * sum(node.op.cost * node.type.size for node in nodes)
        work += sum(
            likely_work(x, primal) if isinstance(x, Compound) else 1 for x in scope.statements
        )
    return work if isinstance(statement, If) else work * likely_rounds(statement, primal)
