"""Attributes of the user's objects and classes are guarded, and their methods are followed."""

import functools

import numpy as np
import pytest

import nnvm

RECORDS = {
    "class": "class P:\n def __init__(self, k, w): self.k, self.w = k, w",
    "slots": "class P:\n __slots__ = 'k', 'w'\n def __init__(self, k, w): self.k, self.w = k, w",
    "dataclass": "import dataclasses\n@dataclasses.dataclass\nclass P:\n k: float\n w: object",
    "make_dataclass": "import dataclasses\nP = dataclasses.make_dataclass('P', 'kw', slots=True)",
    "namespace": "from types import SimpleNamespace as P",
    "argparse": "from argparse import Namespace as P",
    "attribute_dict": "class P(dict):\n __getattr__ = dict.get\n __setattr__ = dict.__setitem__",
}


@pytest.mark.parametrize("kind", RECORDS)
def test_fields(notebook, kind):
    notebook.run(RECORDS[kind])
    notebook.ignores(
        "p = P(k=1.0, w=np.ones(3))\ndef f(x): return p.k * x + p.w + isinstance(p, P)",
        "p.w[0] = 2",
        "p.w = np.arange(3.0)",
    )
    notebook.follows("", "p.k = 2.0", "p = P(k=5.0, w=np.ones(3))")


def test_methods_properties_and_inheritance(notebook):
    notebook.follows(
        """
        import abc
        a = b = c = d = 1.0
        class Base(abc.ABC):
            scale = 1.0
            @abc.abstractmethod
            def rate(self, x): return a * x * self.scale
            @property
            def offset(self): return b
        class Model(Base):
            def rate(self, x): return super().rate(x) + self.offset + self.one() + Model.two()
            @staticmethod
            def one(): return c
            @classmethod
            def two(cls): return d * isinstance(model, Base) * (type(model) is cls)
            def __call__(self, x): return self.rate(x)
        f = model = Model()
        """,
        *(f"{name} = 2.0" for name in "abcd"),
        "Base.scale = 2.0",
        "Model.scale = 3.0",
        "model.scale = 4.0",
        "Model.offset = 9.0",
        "model.rate = lambda x: -x",
        "model.__class__ = type('Other', (Model,), {'__call__': lambda self, x: x * 7})",
    )


def test_bound_method_and_static_argument(notebook):
    class Spring:
        def force(self, x):
            return -self.k * x

    spring = Spring()
    bound, unbound = nnvm.jit(spring.force), nnvm.jit(Spring.force)
    for spring.k in (1.0, 2.0):
        np.testing.assert_array_equal(bound(notebook.x), spring.force(notebook.x))
        np.testing.assert_array_equal(unbound(spring, notebook.x), spring.force(notebook.x))


@pytest.mark.parametrize("owner", ["p", "P", "P()"])
def test_attribute_that_appears_later(notebook, owner):
    notebook.follows(
        f"class P: pass\np = P()\ndef f(x): return x * getattr({owner}, 'k', 1.0)", "P.k = 2.0"
    )


def test_fields_that_are_not_read_make_no_plan(notebook):
    notebook.ignores(
        "class P: pass\np = P()\np.k = 2.0\ndef f(x): return x * p.k", "p.step = 1", "P.other = 2"
    )


def test_instances_made_in_the_function(notebook):
    notebook.follows(
        """
        import dataclasses
        k = 1.0
        @dataclasses.dataclass(frozen=True)
        class Vector:
            value: object
            notes: list = dataclasses.field(default_factory=list)
            def __add__(self, other): return Vector(self.value + k * other.value)
        class Total:
            def add(self, vector): self.value = vector.value * k
        origin = Vector(1.0)
        def f(x):
            total = Total()
            total.add(Vector(x) + origin)
            Vector(x).notes.append(1)
            match origin:
                case Vector(value): return total.value + value + (origin == Vector(1.0))
        """,
        "k = 2.0",
        "origin = Vector(3.0)",
    )


@pytest.mark.parametrize(
    "expression",
    [
        "copy.copy(p).k",
        "copy.deepcopy(p).k",
        "dataclasses.replace(p, other=1).k",
        "dataclasses.asdict(p)['k']",
        "P(**vars(p)).k",
    ],
)
def test_copies(notebook, expression):
    notebook.follows(
        f"""
        import copy, dataclasses
        @dataclasses.dataclass
        class P:
            k: float
            other: int = 0
        p = P(1.0)
        def f(x): return x * {expression}
        """,
        "p.k = 2.0",
    )


def test_a_cached_property_is_kept_as_in_python():
    class Rod:
        length = 1.0

        @functools.cached_property
        def doubled(self):
            return 2 * self.length

    rod = Rod()
    scaled = nnvm.jit(lambda x: x * rod.doubled, strict=True)
    assert scaled(1.0) == vars(rod)["doubled"] == 2
    rod.length = 5.0
    assert scaled(1.0) == 2
    del rod.doubled
    assert scaled(1.0) == 10


def test_named_tuple(notebook):
    notebook.follows(
        """
        import typing
        g = 1.0
        class P(typing.NamedTuple):
            k: float
            w: object = 0.0
            def apply(self, x): return g * self.k * x + self.w
        p = P(2.0, np.ones(3))
        def f(x):
            k, w = p
            return p.apply(x) + p._replace(k=x).apply(k) + P(1.0).apply(w)
        """,
        "g = 2.0",
        "p.w[0] = 5",
        "p = P(3.0, 1.0)",
    )


@pytest.mark.parametrize("base", ["Enum", "IntEnum"])
@pytest.mark.parametrize("has_method", [False, True])
def test_enum(notebook, base, has_method):
    notebook.follows(
        f"""
        import enum
        k = 1.0
        class Mode(enum.{base}):
            A = 1
            B = 2
            if {has_method}:
                def scale(self): return k * self.value
        mode, table = Mode.A, {{Mode.A: 1.0, Mode.B: 5.0}}
        def f(x):
            scale = mode.scale() if {has_method} else k
            return x * scale + table[mode] + (mode is Mode(2)) + len(list(Mode)) + Mode["A"].value
        """,
        "mode = Mode.B",
        "k = 2.0",
    )


def test_descriptors_delegation_and_metaclasses(notebook):
    notebook.follows(
        """
        import typing
        registry = []
        class Parameter:
            def __set_name__(self, owner, name): self.name = '_' + name
            def __get__(self, instance, owner): return getattr(instance, self.name)
            def __set__(self, instance, value): setattr(instance, self.name, value)
        class Meta(type):
            def __init__(cls, *args): registry.append(cls)
            def size(cls): return len(registry)
        class Base(typing.Generic[typing.TypeVar('T')], metaclass=Meta):
            def __init_subclass__(cls): registry.append(cls)
        class P(Base):
            k = Parameter()
            def __getattr__(self, name): return self.extra[name]
        p = P()
        p.k, p.extra = 1.0, {'m': 1.0}
        def f(x): return x * p.k + p.m + P.size()
        """,
        "p.k = 2.0",
        "p.extra['m'] = 2.0",
        "registry.pop()",
    )
    assert len(notebook.names["registry"]) == 2


def test_class_as_a_table_of_settings(notebook):
    notebook.follows(
        """
        class Settings: a = 1.0
        def f(x): return x * sum(v for v in vars(Settings).values() if isinstance(v, float))
        """,
        "Settings.a = 2.0",
        "Settings.b = 1.0",
    )


def test_users_exception_reaches_the_caller(notebook):
    class Unphysical(ValueError):
        pass

    def f(x):
        raise Unphysical

    with pytest.raises(Unphysical):
        nnvm.jit(f)(notebook.x)


@pytest.mark.parametrize(
    ("setup", "expression", "change"),
    [
        ("o = sparse.csr_array(np.eye(3))", "o @ np.ones(3)", "o.data[0] = 5"),
        ("o = sparse.csr_array(np.eye(3))", "o.sum()", "o *= 2"),
        ("o = sparse.lil_array(np.eye(3))", "o.toarray()[0]", "o[0, 1] = 5"),
        ("o = interpolate.CubicSpline([0, 1, 2], [0, 1, 4])", "o(0.5)", "o.c[:] *= 2"),
        ("o = interpolate.interp1d([0, 1], [0.0, 1.0])", "o(0.5)", "o.y[:] *= 2"),
        ("o = stats.norm(loc=1.0)", "o.pdf(0.5)", "o.kwds['loc'] = 2.0"),
        ("k = 1.0", "stats.norm.pdf(k) + stats.norm(k).cdf(0)", "k = 2.0"),
        ("o = np.polynomial.Polynomial([1, 2])", "o(2.0)", "o.coef[0] = 3"),
        ("o = np.poly1d([1, 2])", "o(2.0)", "o[0] = 3"),
        ("o = optimize.OptimizeResult(x=np.ones(3))", "o.x", "o.x = np.zeros(3)"),
        ("k = 1.0; o = np.vectorize(lambda v: k * v)", "o([1, 2, 3])", "k = 2.0"),
        ("k = 1.0; g = lambda t: k * t", "integrate.quad(g, 0, 1)[0]", "k = 2.0"),
        ("k = 'electron mass'", "constants.physical_constants[k][0]", "k = 'proton mass'"),
        ("k = 1.0", "np.r_[k, 2, 3] * np.finfo(float).eps", "k = 2.0"),
    ],
)
def test_library_objects(notebook, setup, expression, change):
    notebook.run("from scipy import constants, integrate, interpolate, optimize, sparse, stats")
    notebook.follows(f"{setup}\ndef f(x): return x * ({expression})", change)
