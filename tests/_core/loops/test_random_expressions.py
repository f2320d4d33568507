"""Folding, sharing and the ranges of integers never change a bit of a random expression."""

import random

import numpy as np
import pytest
from loop_checks import (
    INTEGERS,
    assert_same_bits,
    awkward_operands,
    compiled,
    interpreted,
    plain,
    special_values,
)

DTYPES = f"??{INTEGERS}lllefdd"
SIGNS = ["+", "+", "-", "*", "*", "/", "//", "%", "&", "|", "^", "<<", ">>", "<", "<=", "==", "!="]
OPERATIONS = [
    *(f"{{a}} {sign} {{b}}" for sign in SIGNS),
    *["-{a}", "~{a}", "abs({a})", "np.sign({a})", "np.floor({a})", "np.sqrt({a})", "np.isnan({a})"],
    *["np.maximum({a}, {b})", "np.minimum({a}, {b})", "np.logical_and({a}, {b})"],
    *[
        "np.where({c}, {a}, {b})",
        "np.where({a} < {b}, {c}, {a})",
        "np.where(~({a} < {c}), {a}, {b})",
    ],
    *["{a}.astype('{dtype}')"] * 5,
    "table[{a} % 5]",
    "table[({a} & 7).astype('l') - 8]",
]
TABLE = np.arange(-3, 6) ** 3


def is_defined(template, a, value):
    """NumPy's bits depend on the machine where a float leaves an integer's range."""
    if "astype" in template and a.dtype.kind == "f" and value.dtype.kind in "iu":
        return False
    return not (value.dtype == np.float16 and "//" in template)


def random_function(rng, arguments):
    values = {f"v{number}": x for number, x in enumerate(arguments)}
    lines = [f"def function({', '.join(values)}):"]
    scope = {"np": np, "TABLE": TABLE}
    lines.append("    table = TABLE + (v0 != v0).any() * 0")
    if arguments[0].ndim:
        step, first = rng.choice([1, -3, 2**31, 2**50]), rng.choice([0, -9, 2**32 - 5])
        counting = f"np.arange({len(arguments[0])}) * {step} + {first}"
        lines.append(f"    counted = {counting}")
        values["counted"] = eval(counting)
    for number in range(rng.choice([4, 12, 40, 90])):
        template, names = rng.choice(OPERATIONS), list(values)[-rng.choice([2, 5, 50]) :]
        a, b, c = rng.choices(names, k=3)
        if rng.random() < 0.4:
            constant = rng.choice(list(special_values(rng.choice([values[a].dtype.char, "l"]))))
            scope[b := f"k{number}"] = constant
        if rng.random() < 0.2 and template.startswith("{a} "):
            a, b = b, a
        step = template.format(a=a, b=b, c=c, dtype=rng.choice(DTYPES))
        try:
            value = plain(eval, step, scope | values | {"table": TABLE})
        except (TypeError, IndexError):
            continue
        if is_defined(template, (scope | values)[a], value):
            lines.append(f"    t{number} = {step}")
            values[f"t{number}"] = value
    results = [*rng.choices(list(values), k=rng.choice([0, 3, 25])), list(values)[-1]]
    source = "\n".join([*lines, f"    return [{', '.join(results)}]"])
    exec(source, scope)
    return scope["function"], f"{source}\n{ {k: v for k, v in scope.items() if k[0] == 'k'} }"


def check_program(seed, lengths):
    rng = random.Random(seed)
    shape, numbers = rng.choice([(), *zip(lengths)]), np.random.default_rng(seed)
    dtypes = rng.choices(rng.choices(DTYPES, k=rng.randint(1, 3)), k=rng.randint(1, 4))
    columns = [awkward_operands(char)[1] for char in dtypes]

    def draw():
        shapes = [
            shape,
            *(shape if number % 3 else () for number in range(seed, seed + len(columns) - 1)),
        ]
        return [
            np.asarray(numbers.choice(x, size)) for x, size in zip(columns, shapes, strict=True)
        ]

    function, source = random_function(rng, draw())
    for fast in (compiled(function), interpreted(function)):
        for arguments in (draw() for _ in range(4)):
            assert_same_bits(
                fast(*arguments), plain(function, *arguments), f"\n{source}\n{arguments}"
            )


@pytest.mark.parametrize("seed", range(200))
def test_expressions_of_mixed_dtypes(seed):
    check_program(seed, [2, 3, 5, 13, 37, 150])
