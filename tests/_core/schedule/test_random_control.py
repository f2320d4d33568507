"""Random nests of loops and branches give the bits of the same steps in plain Python."""

import copy
import random
import types

import numpy as np
import pytest
from loop_checks import assert_same_bits, compiled, interpreted, plain
from thread_counts import threads

import nnvm


def python_scan(step, carry, xs, reverse=False):
    carry, rows = copied(carry), {}
    for k in range(len(xs))[:: -1 if reverse else 1]:
        carry, y = step(carry, xs[k])
        carry, rows[k] = copied(carry), np.array(y)
    if not rows:
        y = np.asarray(step(copied(carry), np.zeros(xs.shape[1:], xs.dtype)[()])[1])
        return carry, np.zeros((0, *y.shape), y.dtype)
    return carry, np.stack([rows[k] for k in range(len(xs))])


def python_while_loop(test, body, carry):
    carry = copied(carry)
    while test(carry):
        carry = copied(body(carry))
    return carry


def python_cond(condition, if_true, if_false, *operands):
    return copied((if_true if condition else if_false)(*copied(operands)))


def copied(values):
    return tuple(map(copy.copy, values))


PYTHON = types.SimpleNamespace(scan=python_scan, while_loop=python_while_loop, cond=python_cond)

# The names are those of values in scope: s and t are scalars, u and v vectors, m and w matrices,
# and i and j integers from 0 up to n. All stay whole numbers below 11, so every sum is exact.
EXPRESSIONS = {
    "s": [
        *["({s} + {t} * 2) % 11", "{u}[{i}]", "{u}[-1]", "{m}[{i}, {j}]", "{m}[1, 0]", "{u}.max()"],
        *["{u}.sum(dtype=T) % 11", "({u} @ {v}) % 11", "{m}.sum(dtype=T) % 7", "{i}.astype(T)"],
        *["np.maximum({s}, {t})", "np.where({s} > {t}, {s}, {u}[0])", "T(3)"],
        "np.rint(np.tan({s}.astype('d') / 8)).astype(T)",
    ],
    "i": ["({i} + 1) % n", "({i} * 3 + {j}) % n", "{s}.astype('l') % n", "{u}.argmax()"],
    "u": [
        *["({u} + {v}) % 11", "({u} * {s} + 1) % 11", "{u}[::-1].copy()", "np.roll({u}, 1)"],
        *["{m}[{i}].copy()", "{m}[:, {i}].copy()", "({m} @ {u}) % 11", "{m}.max(1)"],
        *["{m}.sum(0, dtype=T) % 11", "({u}[::-1] + {v}) % 11", "np.full(n, {s})"],
        *["{u}[{v}.astype('l') % n]", "np.cumsum({u}, dtype=T) % 11", "np.sort({u})"],
        *["np.where({u} > {s}, {v}, {u})", "({u} + {u}[0]) % 11", "({u} + {u}.max()) % 11"],
        *["np.concatenate([{u}[1:], {v}[:1]])", "np.zeros(n, T)"],
        *[
            "np.fmod({u} + {v}, 11)",
            "np.fmod({u}, 3) + {u} // 2",
            "np.divmod({u}, 3)[1]",
            "{u}[{v}.argsort(stable=True)]",
        ],
    ],
    "m": [
        *["({m} + {w}.T) % 11", "({m} + {u}) % 11", "({u}[:, None] * {v}) % 11", "{m}.T.copy()"],
        *["({m} @ {w}) % 11", "({m} + {m}.max(1, keepdims=True)) % 11", "({m} + {m}[0]) % 11"],
    ],
}
WRITES = {
    "u": [
        *["{x}[{i}] = {s}", "{x}[0] = {s}", "{x}[{i}] = ({x}[{j}] + 1) % 11", "{x}[:] = {u}"],
        *["{x}[1:] = {u}[:-1]", "{x}[::2] = {s}", "{x}[:-1] = ({x}[1:] + {u}[:-1]) % 11"],
        *["{x}[{i}], {x}[{j}] = {x}[{j}], {x}[{i}]", "{x} += {u}; {x} %= 11"],
        *["{x}[{u} > 5] = {s}", "np.add.at({x}, {u}.astype('l') % n, 1); {x} %= 11"],
    ],
    "m": [
        *["{x}[{i}, {j}] = {s}", "{x}[{i}] = {u}", "{x}[:, {j}] = {u}", "{x}[0] = {x}[-1]"],
        *["{x}[1:, 1:] = {m}[:-1, :-1]", "{x}[:, 0] = {x}[1].copy()", "{x}[...] = {m}.T"],
        *["{x} -= {x}.min(0)", "{x} -= {x}.min(1, keepdims=True)", "{x}[{i}, 1:] = {x}[{j}, :-1]"],
        *[
            "{x}[[0, -1]] = {x}[[-1, 0]]",
            "{x}[1:-1] = ({x}[2:] + {x}[:-2]) % 11",
            "np.fmod({x}, {u} + 1, out={x})",
        ],
        *["{x}[::2] = {x}[::2] // 2; {x}[1::2] = {x}[0]", "{x}[:, 0], {x}[0] = {u}, {v}"],
    ],
}
VIEWS = {
    "s": ["{u}[0]", "T(2)"],
    "i": ["np.int64(1)"],
    "u": [
        "{u}[::-1]",
        "{m}[1]",
        "{m}[:, {i}]",
        "{m}.diagonal()",
        "np.broadcast_to({s}, n)",
        "np.arange(n).astype(T) % 11",
    ],
    "m": ["{m}.T", "{m}[::-1]", "np.broadcast_to({u}, (n, n))", "np.eye(n, dtype=T)"],
}
KINDS = {"s": "s", "t": "s", "i": "i", "j": "i", "u": "u", "v": "u", "m": "m", "w": "m"}


class Writer:
    """A name starts with the letter of its kind. A block writes only to the arrays that it owns."""

    def __init__(self, rng):
        self.rng, self.lines, self.count = rng, [], 0

    def name(self, kind):
        self.count += 1
        return f"{kind}{self.count}"

    def pick(self, scope, kind):
        return self.rng.choice([name for name in scope if name[0] == kind][-4:])

    def fill(self, template, scope, **names):
        return template.format(
            **names, **{key: self.pick(scope, kind) for key, kind in KINDS.items()}
        )

    def write(self, depth, line):
        self.lines.append("    " * depth + line)

    def block(self, depth, scope, owned):
        rng, scope, owned = self.rng, [*scope, *owned], list(owned)
        for _ in range(rng.randint(0, 5) if depth > 1 else rng.randint(2, 5)):
            arrays, chance = [name for name in owned if name[0] in WRITES], rng.random()
            if chance < (0.6, 0.2, 0.1, 0)[depth - 1]:
                made = rng.choice([self.scan, self.scan, self.while_loop, self.cond])(depth, scope)
            elif chance < 0.6 and arrays:
                x, made = rng.choice(arrays), []
                self.write(depth, self.fill(rng.choice(WRITES[x[0]]), scope, x=x))
            else:
                made = [self.name(rng.choice("ssiuuum"))]
                self.write(
                    depth, f"{made[0]} = {self.fill(rng.choice(EXPRESSIONS[made[0][0]]), scope)}"
                )
            scope, owned = scope + made, owned + made
        return scope

    def carry(self, scope):
        """The names that go in, those inside, and those that come out."""
        kinds = self.rng.choices("ssiuuum", k=self.rng.choice([1, 2, 2, 3, 4, 9]))
        start = [self.perhaps_a_view(self.pick(scope, kind), scope) for kind in kinds]
        return start, *([self.name(k) for k in kinds] for _ in "io")

    def following(self, scope, inner):
        names = [x if self.rng.random() < 0.4 else self.pick(scope, x[0]) for x in inner]
        return listed(self.perhaps_a_view(name, scope) for name in names)

    def perhaps_a_view(self, name, scope):
        return (
            self.fill(self.rng.choice(VIEWS[name[0]]), scope) if self.rng.random() < 0.2 else name
        )

    def scan(self, depth, scope):
        (start, inner, results), step, rng = self.carry(scope), self.name("f"), self.rng
        kind, rounds = rng.choice("siu"), rng.choice([0, 1, 2, 3, 4, 5, 18 if depth == 1 else 2])
        source = {"s": "{u}", "i": "({u}.astype('l') % n)", "u": "{m}"}[kind]
        row, stack = self.name(kind), self.name("y")
        self.write(depth, f"def {step}(carry, {row}):")
        self.write(depth + 1, f"{listed(inner)} = carry")
        inside = self.block(depth + 1, [*scope, row], inner)
        y = self.perhaps_a_view(self.pick(inside, rng.choice("sium")), inside)
        self.write(depth + 1, f"return {self.following(inside, inner)}, {y}")
        xs = f"{self.fill(source, scope)}[:{rounds}], reverse={rng.random() < 0.3}"
        self.write(
            depth, f"{listed(results)}, {stack} = control.scan({step}, {listed(start)}, {xs})"
        )
        results.append(self.name("s"))
        self.write(depth, f"{results[-1]} = ({stack}[::2].sum() % 11).astype(T)")
        return [*results, stack]

    def while_loop(self, depth, scope):
        (start, inner, results), body = self.carry(scope), self.name("f")
        self.write(depth, f"def {body}(carry):")
        self.write(depth + 1, f"count, {', '.join(inner)} = carry")
        inside = self.block(depth + 1, scope, inner)
        self.write(depth + 1, f"return (count + 1, *{self.following(inside, inner)})")
        test = f"lambda c: c[0] + (np.max(c[1]) > 5) < {self.pick(scope, 'i')} % 4 + 1"
        loop = f"control.while_loop({test}, {body}, (np.int64(0), *{listed(start)}))"
        self.write(depth, f"{listed(results)} = {loop}[1:]")
        return results

    def cond(self, depth, scope):
        (start, inner, results), branches = self.carry(scope), [self.name("f"), self.name("f")]
        for branch in branches:
            self.write(depth, f"def {branch}({', '.join(inner)}):")
            self.write(
                depth + 1, f"return {self.following(self.block(depth + 1, scope, inner), inner)}"
            )
        operands = ", ".join([self.fill("{s} > {u}[1]", scope), *branches, *start])
        self.write(depth, f"{listed(results)} = map(copy.copy, control.cond({operands}))")
        return results


def listed(names):
    return f"({', '.join(names)},)"


def check_program(seed, sizes):
    rng = random.Random(seed)
    n, dtype, writer = rng.choice(sizes), np.dtype(rng.choice("dddfli")), Writer(rng)
    scope = writer.block(1, ["s0", "i0", "u0", "m0"], [])
    source = "\n".join(
        ["def program(s0, i0, u0, m0):", *writer.lines, f"    return {listed(scope)}"]
    )

    def program(control):
        names = {"np": np, "copy": copy, "control": control, "n": n, "T": dtype.type}
        exec(source, names)
        return names["program"]

    numbers = np.random.default_rng(seed)
    s, u, m = (numbers.integers(0, 11, (n,) * rank).astype(dtype)[()] for rank in range(3))
    arguments = s, np.int64(rng.randrange(n)), u, np.asfortranarray(m) if seed % 4 == 0 else m
    expected = plain(program(PYTHON), *copied(arguments))
    for count, make in ((1, compiled), (3, compiled), (2, interpreted)):
        with threads(count):
            actual = make(program(nnvm))(*arguments)
        assert_same_bits(actual, expected, f"{make.__name__}, n = {n}, T = {dtype}\n{source}")


@pytest.mark.parametrize("seed", range(60))
def test_tiny_and_small_carries(seed):
    check_program(seed, [2, 3, 4, 5, 9, 17, 40])


@pytest.mark.parametrize("seed", range(1000, 1006))
def test_bodies_that_threads_share(seed):
    check_program(seed, [260])
