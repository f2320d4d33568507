"""Captured containers work as usual, and growth and changed items are seen."""

import pytest


@pytest.mark.parametrize(
    "expression",
    [
        "sum(c)",
        "c[-1]",
        "np.array(c).sum()",
        "np.polyval(c, 2.0)",
        "sum(a * b for a, b in zip(c, c[::-1]))",
        "math.fsum([0.0] + c)",
        "max(*c) + len(c)",
        "sum(c) if type(c) is list and isinstance(c, list) else 0",
        "sum(type(c)(c))",
        "copy.deepcopy(c).pop()",
        "c.copy().pop()",
    ],
)
def test_list(notebook, expression):
    notebook.follows(
        f"import copy, math\nc = [1.0, 2.0]\ndef f(x): return x * ({expression})",
        "c[1] = 5.0",
        "c.append(7.0)",
        "c = [3.0, 4.0]",
    )


@pytest.mark.parametrize(
    "expression",
    [
        "p['a'] + p.get('b', 0)",
        "p['a'] + ('b' in p)",
        "p['a'] * len(p)",
        "sum(p.values())",
        "sum(p[key] for key in p)",
        "sum(value for _, value in p.items())",
        "g(**p)",
        "g(**dict(p))",
        "g(**({'a': 0} | p))",
        "g(**(p | {}))",
        "g(**copy.deepcopy(p))",
        "get('a') + get('b', 0)",
        "(p == {'a': 1.0}) + 2 * ({'a': 2.0} == p)",
    ],
)
@pytest.mark.parametrize("kind", ["dict", "collections.OrderedDict"])
def test_dict(notebook, kind, expression):
    notebook.follows(
        f"""
        import collections, copy
        p = {kind}(a=1.0)
        get = p.get
        def g(a, b=0): return a + b
        def f(x): return x * ({expression})
        """,
        "p['a'] = 2.0",
        "p['b'] = 3.0",
    )


def test_entries_that_are_not_read_make_no_plan(notebook):
    notebook.ignores(
        "p = {'w': np.ones(3), 'step': 0}\ndef f(x): return x * p['w']",
        "p['step'] = 1",
        "p['loss'] = 0.5",
        "p['w'] = np.arange(3.0)",
    )


def test_nested_containers(notebook):
    notebook.follows(
        """
        layers = [{'w': np.ones(3), 'b': ([1.0], 2)}]
        layers.append(layers)
        def f(x): return x * layers[1][0]['w'] + layers[0]['b'][0][0]
        """,
        "layers[0]['w'][0] = 3",
        "layers[0]['b'][0][0] = 2.0",
    )


def test_objects_as_keys(notebook):
    notebook.follows(
        """
        class Species: pass
        water = Species()
        mass, present = {water: 18.0}, frozenset([water])
        def f(x): return x * mass[water] * (water in present)
        """,
        "mass[water] = 20.0",
    )


def test_set_keeps_its_order(notebook):
    notebook.follows(
        """
        s = set(range(100))
        s -= set(range(100)) - {3, 64, 9}
        def f(x): return x * sum(i * v for i, v in enumerate(s)) + (5 in s)
        """,
        "s.add(5)",
    )


@pytest.mark.parametrize(
    "container",
    [
        "array.array('d', [1, 2])",
        "bytearray([1, 2])",
        "collections.deque([1, 2], maxlen=5)",
        "collections.UserList([1, 2])",
        "collections.defaultdict(float, {0: 1})",
        "collections.Counter([0])",
        "collections.ChainMap({0: 1})",
    ],
)
def test_other_containers(notebook, container):
    notebook.follows(
        f"import array, collections\nc = {container}\ndef f(x): return x * c[0]", "c[0] = 7"
    )


def test_read_only_view_of_a_dict(notebook):
    notebook.follows(
        "import types\nd = {'k': 1}\np = types.MappingProxyType(d)\ndef f(x): return x * p['k']",
        "d['k'] = 2",
    )
