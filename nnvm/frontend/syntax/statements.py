"""Turns the blocks of loops and branches into inner functions, which the helper runs or traces.

    while n > 1:              def test(): return n > 1
        n //= 2        ->     def body(): nonlocal n; n //= 2
                              helper.while_(test, body, site)

Such a function returns None, or the exit that it takes: `break`, `continue` or `return`. What
follows a statement that may exit becomes a function too.
"""

import ast
from collections.abc import Sequence

from nnvm.frontend.syntax import nodes
from nnvm.frontend.syntax.nodes import at, call, constant, load
from nnvm.frontend.syntax.survey import Survey
from nnvm.frontend.syntax.usage import NO_NAMES, End, Live, Names, Usage

_ITEM, _EXIT = "_nnvm_item", "_nnvm_exit"


class Statements:
    """Rewrites one function's body, whose expressions the survey has rewritten."""

    def __init__(self, survey: Survey) -> None:
        self._survey, self._count = survey, 0

    def function_body(self, body: list[ast.stmt]) -> list[ast.stmt]:
        survey, first = self._survey, body[0]
        live = dict.fromkeys(End, NO_NAMES)
        rewritten = [*survey.declarations]
        if survey.own_names:  # They stay local, though only inner functions assign them.
            declaration = nodes.assign(first, sorted(survey.own_names), constant(first, None))
            rewritten.append(at(first, ast.If(constant(first, False), [declaration], [])))
        whole = self._closure(rewritten, first, body, live)
        return [*rewritten, at(first, ast.Return(call(first, "result", call(first, whole))))]

    def _closure(
        self,
        into: list[ast.stmt],
        model: ast.stmt,
        body: list[ast.stmt],
        live: Live,
        names: Sequence[str] = (),
    ) -> ast.expr:
        """Appends the function that runs `body`, and returns its name."""
        if not body:
            return constant(model, None)
        assigned = self._survey.of_block(body).assigned
        declarations: list[ast.stmt] = []
        if shared := sorted(assigned - self._survey.globals):
            declarations.append(at(model, ast.Nonlocal(shared)))
        if outside := sorted(assigned & self._survey.globals):
            declarations.append(at(model, ast.Global(outside)))
        self._count += 1
        name = f"{nodes.HELPER}{self._count}"
        into.append(nodes.function(model, name, names, declarations + self._block(body, live)))
        return load(model, name)

    def _site(
        self, model: ast.stmt, usage: Usage, live: Names, fresh: Names = NO_NAMES
    ) -> ast.expr:
        """The fields of a `control.Site`."""
        survey = self._survey
        dead = usage.assigned - live - survey.captured
        return constant(
            model,
            (
                usage.assigned - dead,
                usage.rebound,
                dead,
                survey.checked,
                fresh - survey.captured,
                usage.has_loops,
            ),
        )

    def _block(self, body: list[ast.stmt], live: Live, is_guarded: bool = False) -> list[ast.stmt]:
        """A block that `is_guarded` lies in a `try`, `with` or `match`, which it cannot leave."""
        survey = self._survey
        after = [live]
        for statement in reversed(body[1:]):
            before = survey.usages[statement].live_before(after[-1])
            after.append(live | {End.NEXT: before})
        rewritten: list[ast.stmt] = []
        for position, statement in enumerate(body):
            rest, usage = body[position + 1 :], survey.usages[statement]
            if not isinstance(statement, ast.If | ast.For | ast.While):
                rewritten += self._checks_before(statement)
                rewritten.append(self._other(statement, after.pop()))
                continue
            may_skip = rest and usage.may_exit and not is_guarded
            if may_skip and (joined := self._with_rest(statement, rest)):
                outcome = self._if(rewritten, joined, live)
                return [*rewritten, at(statement, ast.Return(outcome))]
            outcome = self._compound(rewritten, statement, after.pop())
            if not usage.may_exit:
                rewritten.append(at(statement, ast.Expr(outcome)))
            elif is_guarded:
                rewritten += _leaving_if(statement, outcome)
            else:
                if rest:
                    following = survey.of_block(rest)
                    site = self._site(
                        statement, following, usage.then(following).live_at_ends(live)
                    )
                    closure = self._closure(rewritten, rest[0], rest, live)
                    outcome = call(statement, "then", outcome, closure, site)
                return [*rewritten, at(statement, ast.Return(outcome))]
        return rewritten

    def _checks_before(self, node: ast.stmt) -> list[ast.stmt]:
        """`+=` reads its variable too, which may be unbound."""
        name = getattr(node.target, "id", "") if isinstance(node, ast.AugAssign) else ""
        if name not in self._survey.checked:
            return []
        return [
            nodes.assign(node, [name], call(node, "bound", load(node, name), constant(node, name)))
        ]

    def _with_rest(self, node: ast.stmt, rest: list[ast.stmt]) -> ast.If | None:
        """If one side always exits, what follows belongs to the other."""
        survey = self._survey
        if not isinstance(node, ast.If):
            return None
        if End.NEXT not in survey.of_block(node.body).ends:
            return ast.copy_location(ast.If(node.test, node.body, node.orelse + rest), node)
        if End.NEXT not in survey.of_block(node.orelse).ends:
            return ast.copy_location(ast.If(node.test, node.body + rest, node.orelse), node)
        return None

    def _compound(
        self, into: list[ast.stmt], node: ast.If | ast.For | ast.While, live: Live
    ) -> ast.expr:
        return (
            self._if(into, node, live) if isinstance(node, ast.If) else self._loop(into, node, live)
        )

    def _if(self, into: list[ast.stmt], node: ast.If, live: Live) -> ast.expr:
        first, second = map(self._survey.of_block, (node.body, node.orelse))
        usage = first.either(second)
        sides = [self._closure(into, node, side, live) for side in (node.body, node.orelse)]
        site = self._site(node, usage, usage.live_at_ends(live))
        name = "if_" if first.ends and second.ends else "check"
        return call(node, name, node.test, *sides, site)

    def _loop(self, into: list[ast.stmt], node: ast.For | ast.While, live: Live) -> ast.expr:
        survey = self._survey
        usage, orelse = survey.of_block(node.body), survey.of_block(node.orelse)
        if isinstance(node, ast.While):
            usage = survey.tests[node].then(usage)
        at_head = usage.exposed | live[End.NEXT] | orelse.live_before(live)
        inside = live | {End.NEXT: at_head, End.CONTINUE: at_head, End.BREAK: live[End.NEXT]}
        settled = [names for end, names in usage.ends.items() if end is not End.RETURN]
        fresh = Names.intersection(*settled) - usage.exposed if settled else NO_NAMES
        site = self._site(node, usage, at_head, fresh)
        if isinstance(node, ast.For):
            name, head = "for_", node.iter
        else:
            test: ast.stmt = at(node, ast.Return(node.test))
            survey.usages[test], survey.verbatim[test] = survey.tests[node], test
            name, head = "while_", self._closure(into, node, [test], live)
        body = self._closure(into, node, node.body, inside, [_ITEM] * isinstance(node, ast.For))
        outcome = call(node, name, head, body, site)
        if not node.orelse:
            return call(node, "after_loop", outcome) if usage.may_exit else outcome
        site = self._site(node, orelse, survey.usages[node].live_at_ends(live))
        return call(node, "loop_else", outcome, self._closure(into, node, node.orelse, live), site)

    def _other(self, node: ast.stmt, live: Live) -> ast.stmt:
        if node in self._survey.verbatim:
            return self._survey.verbatim[node]
        if isinstance(node, ast.Break | ast.Continue):
            return at(node, ast.Return(nodes.helper(node, type(node).__name__.upper())))
        if isinstance(node, ast.Return):
            return at(node, ast.Return(call(node, "returning", node.value or constant(node, None))))
        if isinstance(node, ast.With | ast.Try | ast.TryStar | ast.Match):
            # An exception may lead from anywhere inside to anything that follows.
            everything = self._survey.reads_in[node].union(*live.values())
            inside = dict.fromkeys(End, everything)
            for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
                for field in ("body", "orelse", "finalbody"):
                    if block := getattr(part, field, None):
                        setattr(part, field, self._block(block, inside, is_guarded=True))
        return node


def _leaving_if(model: ast.stmt, outcome: ast.expr) -> list[ast.stmt]:
    leave = at(model, ast.Return(load(model, _EXIT)))
    return [
        nodes.assign(model, [_EXIT], call(model, "settled", outcome)),
        at(model, ast.If(load(model, _EXIT), [leave], [])),
    ]
