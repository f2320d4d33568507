"""Writes to what a function has captured, or was given, are made on each call."""

import dataclasses
import threading
import types

import numpy as np
import pytest
from twins import SCALED, X, check

import nnvm
from nnvm.errors import TraceError

STEPS = [(0.1,), (0.2,), (0.05,), (0.1,)]


class Oscillators:
    def __init__(self):
        self.u, self.v = X.copy(), 2 * X
        self.time, self.count, self.history, self.latest = 0.0, 0, [], None

    def step(self, dt):
        self.u[1:] += dt * self.v[:-1]
        self.v = self.latest = self.v - dt * self.u
        self.time += dt
        self.count += 1
        self.history.append(self.u.sum())
        return self.time

    def advance(self, dt):
        self.u += dt * self.v
        self.v = self.v - dt * self.u
        self.time += dt
        self.history.append(self.time)

    def run(self, rounds):
        for _ in range(rounds):
            self.advance(0.01)

    def swap(self, dt):
        self.u, self.v = self.v, self.u
        self.u *= 1 + dt


def method(name):
    def make():
        system = Oscillators()
        first = system.u

        def read_state():
            return system, first, system.u is first, system.latest is system.v

        return getattr(system, name), read_state

    return make


@pytest.mark.parametrize("name", ["step", "swap"])
def test_a_method_that_updates_its_object_needs_one_plan(name):
    assert check(method(name), STEPS, strict=True).plan_count == 1


def test_a_compiled_loop_carries_the_fields_of_an_object():
    assert check(method("run"), [(300,), (2000,), (150,)], strict=True).plan_count == 1


def test_a_decorated_method():
    class Counter:
        total = 0.0

        @nnvm.jit
        def add(self, x):
            self.total += x.sum()

    first, second = Counter(), Counter()
    for counter in (first, second, first, first):
        counter.add(np.ones(2))
    assert (first.total, second.total, Counter.total) == (6, 2, 0)


COUNT, TABLE = 0, {}


def test_globals_cells_and_dicts():
    def make():
        global COUNT
        COUNT, gain = 0, 1.0
        TABLE.clear()

        def function(x):
            global COUNT
            nonlocal gain
            COUNT += 1
            gain *= 2
            TABLE["total"] = TABLE.get("total", 0) + x[0]
            TABLE.pop("shifted", None)
            TABLE["shifted"] = x + COUNT
            return x * gain, sorted(TABLE)

        return function, lambda: (COUNT, dict(TABLE), gain)

    assert check(make, strict=True).plan_count <= 2


def test_a_setting_that_is_changed_and_restored():
    def make():
        settings = types.SimpleNamespace(scale=1.0)

        def function(x):
            old, settings.scale = settings.scale, 3.0
            try:
                return x * settings.scale
            finally:
                settings.scale = old

        return function, lambda: settings

    assert check(make, strict=True).plan_count == 1


def test_attributes_of_classes_functions_and_threads():
    def make():
        class Tally:
            count = 0

        local = threading.local()

        def function(x):
            Tally.count += 1
            function.calls += 1
            local.total = getattr(local, "total", 0.0) + x[0]
            return x * Tally.count

        function.calls = 0
        return function, lambda: (Tally.count, function.calls, local.total)

    assert check(make, strict=True).plan_count <= 2


def test_a_work_buffer():
    def make():
        work = np.zeros(8)

        def function(x):
            np.multiply(x, 2, out=work)
            np.add.at(work, [0, 0], 1)
            return np.abs(work).sum()

        return function, lambda: work

    assert check(make, strict=True).plan_count == 1


def test_a_buffer_that_is_an_argument_too():
    work = X.copy()
    shift = nnvm.jit(lambda x: (work.__iadd__(1), x * 2)[1])
    np.testing.assert_array_equal(shift(X), 2 * X)
    np.testing.assert_array_equal(shift(work), 2 * (X + 1 + 1))


def test_a_stored_view_stays_a_view():
    def make():
        holder = types.SimpleNamespace(u=X.copy(), inner=None)

        def function(x):
            holder.inner = holder.u[1:-1]
            holder.u += x

        return function, lambda: (holder.inner, np.shares_memory(holder.inner, holder.u))

    check(make, strict=True)


def test_a_window_of_the_latest_values():
    def make():
        window = []

        def function(x):
            window.append(x[0])
            if len(window) > 2:
                window.pop(0)
            return sum(window)

        return function, lambda: window

    assert check(make, SCALED * 3, strict=True).plan_count == 3


def test_a_history_may_be_asked_for_its_end():
    def make():
        history = [1.0]

        def function(x):
            history.append(history[-1] * x[0])
            return len(history), history[-2], history[0]

        return function, lambda: history

    assert check(make, SCALED * 3, strict=True).plan_count <= 2


@dataclasses.dataclass
class State:
    u: np.ndarray
    time: float


def test_containers_among_the_arguments():
    def update(state, counts, pair):
        state.time += 1
        state.u = state.u * 2
        counts["n"] += 1
        counts["at"] = state.time
        del counts["old"]
        pair[0] += pair[1]
        pair.append(0)

    calls = [(State(X, 0.0), {"n": n, "old": 1}, [1.0, 2.0]) for n in range(3)]
    assert check(lambda: update, calls, strict=True).plan_count == 1
    state = State(X, 0.0)
    assert nnvm.jit(lambda s: setattr(s, "time", 1.0) or s)(state) is state


def test_one_container_that_is_given_twice():
    def bump(a, b):
        a["n"] += 1
        return b["n"]

    shared = {"n": 0}
    check(lambda: bump, [({"n": 0}, {"n": 0}), (shared, shared)], warns="got twice")


def test_writes_before_an_error_are_made():
    def make():
        seen = types.SimpleNamespace(count=0, total=0.0)

        def function(x, index):
            seen.count += 1
            print("before")
            seen.total += x[index].sum()

        return function, lambda: seen

    check(make, [(X, np.array([n])) for n in (1, 2, 99, 3)], raises=True)


def test_an_object_under_a_lock_is_left_to_python():
    def make():
        lock, totals = threading.Lock(), {"sum": 0.0}

        def function(x):
            with lock:
                totals["sum"] += x[0]

        return function, lambda: totals

    check(make, warns="under a lock")


def test_a_loss_may_keep_a_history():
    losses = []

    def loss(x):
        losses.append(np.sum(x * x))
        return losses[-1]

    gradient = nnvm.grad(loss)
    for (x,) in SCALED:
        np.testing.assert_array_equal(gradient(x), 2 * x)
    np.testing.assert_allclose(losses, [np.sum(x * x) for (x,) in SCALED], rtol=1e-14)
    assert gradient.plan_count == 1


@pytest.mark.parametrize("use", [nnvm.vmap, lambda f: nnvm.jit(f).graph])
def test_a_batch_or_a_graph_cannot_write(use):
    seen = []
    with pytest.raises(TraceError, match="changes"):
        use(lambda x: seen.append(x) or x)(X)
    assert seen == []


def test_an_explanation_writes_nothing(capsys):
    system = Oscillators()
    nnvm.jit(system.step).explain(0.1)
    assert (system.time, system.history, system.u.tolist()) == (0, [], X.tolist())
