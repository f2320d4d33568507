"""Arithmetic on named sizes agrees with Python's integers, and has one spelling."""

import operator

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from nnvm.ir import dims


def add(*sizes):
    return dims.add_dims(sizes)


def multiply(*sizes):
    return dims.multiply_dims(sizes)


OPERATIONS = [
    (add, operator.add),
    (dims.subtract_dims, operator.sub),
    (multiply, operator.mul),
    (dims.floor_divide_dims, operator.floordiv),
    (dims.larger_dim, max),
]
# The second is the micro sign, which Python's parser would turn into the third.
ODD_NAMES = [
    "n",
    "\u00b5",
    "\u03bc",
    "n#1",
    "n#2",
    "a b",
    "a//",
    "-",
    "it's",
    "max",
    "if",
    "",
    "\\",
]
NAMES = st.one_of(
    st.sampled_from(ODD_NAMES),
    st.text("ab1'\"()+-*/, #\n", max_size=5).filter(dims.is_name),
    st.text(max_size=3).filter(dims.is_name),
)
THREE_NAMES = st.lists(NAMES, min_size=3, max_size=3, unique=True)
TREES = st.recursive(
    st.integers(-4, 6) | st.sampled_from("xyz"),
    lambda trees: st.tuples(st.sampled_from(OPERATIONS), trees, trees),
    max_leaves=8,
)


def compute(tree, leaves, side):
    if isinstance(tree, tuple):
        operations, left, right = tree
        return operations[side](compute(left, leaves, side), compute(right, leaves, side))
    return leaves.get(tree, tree)


@given(TREES, THREE_NAMES, st.lists(st.integers(0, 7), min_size=3, max_size=3))
@example((OPERATIONS[3], "x", 2), ["a b", "n", "m"], [5, 0, 0])
@example((OPERATIONS[0], "x", "y"), ["\u00b5", "\u03bc", "m"], [5, 1, 0])
def test_formulas_agree_with_integers(tree, names, values):
    formula = compute(tree, dict(zip("xyz", names, strict=True)), 0)
    assert dims.canonical(formula) == formula
    try:
        expected = compute(tree, dict(zip("xyz", values, strict=True)), 1)
    except ZeroDivisionError:
        return
    if formula is not None:
        assert dims.substitute(formula, dict(zip(names, values, strict=True)).get) == expected
        assert expected >= 0 or not dims.is_never_negative(formula)


@given(THREE_NAMES, st.integers(-3, 3))
def test_equal_polynomials_have_one_spelling(names, number):
    a, b, c = names
    product = multiply(add(a, b), add(c, number))
    assert isinstance(product, str)
    assert product == add(multiply(number, b), multiply(c, a), multiply(b, c), multiply(a, number))
    assert dims.subtract_dims(add(a, b), b) == a
    assert dims.floor_divide_dims(product, add(b, a)) == add(number, c)
    assert dims.solve(add(multiply(2, a), 1), 7) == (a, 3)


@pytest.mark.parametrize("name", ODD_NAMES)
def test_text_that_is_no_formula_is_a_name(name):
    assert dims.canonical(name) == name


@pytest.mark.parametrize(
    ("text", "spelling"),
    [
        ("n + m", "m+n"),
        ("(n+1)*(n-1)", "n*n-1"),
        ("(4*n+2)//2", "2*n+1"),
        ("-n//2", "(-n)//2"),
        ("3-n//2", "-(n//2)+3"),
        ("max(n+1,n)", "n+1"),
        ("max(n-1,0)", "max(0,n-1)"),
        ("'a b'*2", "2*'a b'"),
        ("n-n", 0),
        ("3", 3),
    ],
)
def test_formulas_are_respelled(text, spelling):
    assert dims.canonical(text) == spelling


def test_an_unknown_size_stays_unknown_unless_multiplied_by_zero():
    assert [ours("n", None) for ours, _ in OPERATIONS] == [None] * len(OPERATIONS)
    assert multiply(None, 0) == 0


def test_a_formula_that_keeps_growing_becomes_unknown():
    size = "m+n"
    for _ in range(20):
        size = multiply(size, size)
    assert size is None
