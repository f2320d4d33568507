import textwrap

import numpy as np
import pytest

import nnvm
from nnvm.errors import TraceError


class Notebook:
    """Runs cells that have no source file in one namespace, and compiles the `f` they define."""

    def __init__(self):
        self.x = np.array([1.0, 2.0, 3.0])
        self.names = {"__name__": "__main__", "np": np, "nnvm": nnvm}
        self.fast = None

    def run(self, cell):
        exec(compile(textwrap.dedent(cell), "<cell>", "exec"), self.names)

    def check(self):
        """The compiled `f` agrees with the plain one, and a second call makes no plan."""
        self.fast = self.fast or nnvm.jit(self.names["f"])
        first = self.fast(self.x)
        plan_count = self.fast.plan_count
        second = self.fast(self.x)
        assert self.fast.plan_count == plan_count
        expected = self.names["f"](self.x)
        np.testing.assert_allclose(first, expected, rtol=1e-13)
        np.testing.assert_allclose(second, expected, rtol=1e-13)
        return expected

    def follows(self, cell, *changes):
        """Each change alters the plain function's answer, and the compiled one follows."""
        self.run(cell)
        before = self.check()
        for change in changes:
            self.run(change)
            after = self.check()
            assert not np.array_equal(before, after), f"{change} changed nothing"
            before = after

    def ignores(self, cell, *changes):
        """No change makes a new plan, and the answer stays right."""
        self.run(cell)
        self.check()
        for change in changes:
            self.run(change)
            self.check()
        assert self.fast.plan_count == 1

    def refuses(self, setup, statement, match):
        """A function whose line 2 is the statement is refused there, if it is strict."""
        self.run(setup)
        self.run(f"def f(x):\n    {statement}\n    return x + 1")
        fast = nnvm.jit(self.names["f"], strict=True)
        for _ in range(2):
            with pytest.raises(TraceError, match=match) as error:
                fast(self.x)
            assert "<cell>:2" in str(error.value)


@pytest.fixture
def notebook():
    return Notebook()
