"""Writes random functions of nested loops, branches and writes in place.

They use only operations whose bits are defined, and they may raise IndexError.
"""

import linecache

import numpy as np

FLOATS, INTS, VECTORS = ("x", "y", "z"), ("p", "q"), ("a", "b", "c")
HEAD = """def program(first, second, m, picks, n, x):
    a, b, c = first, second, np.zeros({size})
    y, z, p, q = 0.5, first[0], 0, 1
"""


class LoopProgram:
    def __init__(self, random):
        self.random, self.size = random, random.choice([5, 11, 40, 70])
        self.counters, self.loops, self.rounds = [], 0, 1
        self.text = HEAD.format(size=self.size)
        self.calm = random.random() < 0.5  # It carries few values, so that more loops get lanes.
        for _ in range(random.randint(1, 3)):
            self.loop(1)
        self.line(1, "return np.float64(x), np.float64(y), np.float64(z), p, q, a + b - c")
        name = f"<random loops {hash(self.text)}>"
        linecache.cache[name] = (len(self.text), None, self.text.splitlines(True), name)
        namespace = {"np": np}
        exec(compile(self.text, name, "exec"), namespace)
        self.function = namespace["program"]

    def arguments(self, seed):
        rng, size = np.random.default_rng(seed), self.size
        arrays = rng.normal(size=size), rng.normal(size=size), rng.normal(size=(size, size))
        return (*arrays, rng.integers(-size, size, size), int(rng.integers(size)), rng.normal())

    def line(self, depth, text):
        self.text += "    " * depth + text + "\n"

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    # Expressions.

    def index(self):
        i = self.random.choice(self.counters[-2:] or ["0"])
        if self.random.random() < (0.8 if self.calm else 0.4):
            return i
        others = f"picks[{i}]", f"p % {self.size}", f"{self.size - 1} - {i}", f"{i} // 2", "2", "n"
        return self.pick(f"{i} - 1", f"{i} - 1", f"{i} - 2", f"({i} + 1) % {self.size}", *others)

    def item(self):
        vector = self.random.choice(VECTORS)
        return self.pick(f"{vector}[{self.index()}]", f"m[{self.index()}, {self.index()}]")

    def number(self, depth=2):
        if depth == 0:
            return self.pick(self.item, self.item, self.item, *FLOATS[self.calm * 2 :], "0.25")
        a, b = self.number(depth - 1), self.number(self.random.randrange(depth))
        return self.pick(
            f"({a} + {b}) * 0.5",
            f"({a} - 0.5 * {b})",
            f"{a} * {b} / (1 + abs({b}))",
            f"min({a}, {b})",
            f"max({a}, {b})",
            lambda: f"({a} if {self.condition(0)} else {b})",
            lambda: f"({a} + {self.integer()} % 3)",
            lambda: f"({self.vector(0)}).max()" if not self.calm else a,
            a,
        )

    def integer(self):
        i = self.random.choice(self.counters or ["n"])
        return self.pick(i, "p", "q", "n", f"int(picks[{self.index()}])", f"({i} * q) % 17", "3")

    def condition(self, depth=1):
        return self.pick(
            lambda: f"{self.number(0)} > {self.number(0)}",
            lambda: f"-0.5 < {self.item()} <= 0.7",
            lambda: f"{self.integer()} % 3 == 0",
            lambda: f"not {self.integer()} < {self.integer()}",
            *[lambda: f"({self.condition(0)} {self.pick('and', 'or')} {self.condition(0)})"]
            * depth,
        )

    def vector(self, depth=1):
        if depth == 0:
            row, column = f"m[{self.index()}]", f"m[:, {self.index()}]"
            return self.pick(*VECTORS, row, column, f"{self.random.choice(VECTORS)}[::-1]")
        a, b = self.vector(0), self.vector(0)
        return self.pick(
            f"({a} + {b}) * 0.5", f"{a} * 0.5 - {self.number(0)}", f"np.maximum({a}, {b})"
        )

    # Statements.

    def block(self, depth):
        for _ in range(self.random.randint(1, 3)):
            kinds = [self.on_items] * 5 + [self.on_scalars] * (1 if self.calm else 3)
            kinds += [] if self.calm else [self.on_arrays] * 2
            if depth < 4:
                kinds += [self.branch, self.branch] + [self.loop] * (2 * (self.rounds < 500))
            self.random.choice(kinds)(depth)

    def on_items(self, depth):
        self.line(depth, f"{self.item()} {self.pick('=', '=', '+=', '-=')} {self.number()}")

    def on_scalars(self, depth):
        x, y = self.random.sample(FLOATS, 2)
        statement = self.pick(
            lambda: f"{x} = {self.number()}",
            lambda: f"{x} += {self.number()}",
            lambda: f"{x}, {y} = {y}, {self.number(1)}",
            lambda: f"{self.pick(*INTS)} = ({self.integer()} * 7 - {self.integer()}) % 1009",
            lambda: f"{self.pick(*INTS)} += {self.pick('1', '2')}",
        )
        self.line(depth, statement)

    def on_arrays(self, depth):
        u, v = self.random.sample(VECTORS, 2)
        i = self.random.choice(self.counters)
        statement = self.pick(
            lambda: f"{u}[:] = {self.vector()}",
            lambda: f"{u} = {self.vector()}",
            lambda: f"{u} -= {self.vector()}",
            lambda: f"m[{self.index()}] = {self.vector()}",
            lambda: f"m[:, {self.index()}] *= 0.5",
            lambda: f"{u}[1:] = {self.pick(u, v)}[:-1] * 0.5 + {self.number(0)}",
            lambda: f"{u}[:{i}] += 0.5 * {self.pick(u, v)}[:{i}][::-1]",
            lambda: f"m[{i}, {i}:] = {u}[{i}:] - m[{i}:, {i}]",
            f"{u}, {v} = {v}, {u}",
        )
        self.line(depth, statement)

    def branch(self, depth):
        self.line(depth, f"if {self.condition()}:")
        if self.random.random() < 0.25:
            return self.line(depth + 1, self.pick("break", "continue", "continue"))
        self.block(depth + 1)
        if self.random.random() < 0.5:
            self.line(depth, "else:")
            self.block(depth + 1)

    def loop(self, depth):
        self.loops += 1
        i, size = f"i{self.loops}", self.size
        outer = self.counters[-1] if self.counters else "n"
        if self.random.random() < 0.2:
            self.line(depth, f"{i} = -1")
            self.line(depth, f"while {i} < {size - 1} and ({i} < 3 or {self.condition(0)}):")
            self.line(depth + 1, f"{i} += 1")
        else:
            ranges = size, size, f"1, {size}", outer, f"{outer}, {size}", f"{size - 1}, -1, -1"
            self.line(depth, f"for {i} in range({self.pick(*ranges, f'1, {size}, 2', 3)}):")
        self.counters.append(i)
        self.rounds *= size
        self.block(depth + 1)
        self.rounds //= size
        self.counters.pop()
