"""Output, files, clocks and foreign calls happen once, in order, on each call."""

import contextlib
import io
import itertools
import json
import logging
import os
import pathlib
import time
import warnings
import zlib

import numpy as np
import pytest
from scipy.linalg import lapack
from tqdm import tqdm, trange
from twins import SCALED, X, check

import nnvm
from nnvm.errors import ForeignCodeError, TraceError


def test_text_and_its_order_across_a_new_plan():
    def function(x):
        print("start", x.shape)
        y = x * 2
        print(f"sum {y.sum():.3f}", y)
        if y[0] > 0:
            print("second %.2f" % y[1])  # noqa: UP031
            y = y[y > 0]
        print("{:5.1f}".format(y.max()), str(y[0]) + "!", ", ".join(f"{v:g}" for v in y[:2]))  # noqa: UP032
        return y

    assert check(lambda: function).plan_count == 2


def test_text_shows_the_values_at_its_own_place():
    def function(x):
        text = f"{x} {x[0]!r}"
        x[0] = 7
        print(text, x)
        return text

    assert check(lambda: function).plan_count == 1


def test_text_that_names_something_selects_a_plan():
    class Levels:
        level1, level2 = 10.0, 20.0

    gradient = nnvm.grad(lambda x, n: x * getattr(Levels, f"level{n}"))
    assert [gradient(1.0, n) for n in (1, 2, 1)] == [10, 20, 10]


def test_printing_in_a_compiled_loop():
    def function(x):
        total = 0.0
        for i in range(1000):
            total += x[i % 8]
            if i % 300 == 0:
                print(i, f"{total:.4f}", x * total)
        return x[x > 0] if total > 0 else total

    assert check(lambda: function, warns="`print` at").plan_count == 2


def test_output_before_an_error_in_a_loop():
    def function(x):
        for i in range(100):
            print(i)
            x[i] = i

    check(lambda: function, [(np.zeros(200),), (np.zeros(20),)], "`print`", raises=True)


def test_a_foreign_result_in_a_loop_may_change_its_kind():
    def make():
        items = itertools.chain([1.5] * 300, [2] * 300, itertools.repeat(0.5))

        def function(x):
            total = 0.0
            for i in range(100):
                total += next(items) * x[0] + zlib.crc32(x * i) % 3
            return total

        return function, lambda: next(items)

    check(make, SCALED[:3], warns="runs in Python")
    with warnings.catch_warnings(action="ignore"):
        (plain, _), (other, _) = make(), make()
        compiled = nnvm.jit(other)
        assert [compiled(X) for _ in range(8)] == pytest.approx([plain(X) for _ in range(8)])


def test_logging_names_the_users_line():
    def make():
        records, log = [], logging.getLogger("test_effects")
        handler = logging.Handler()
        handler.emit = lambda x: records.append((x.getMessage(), x.lineno, x.funcName))
        log.handlers[:], log.level = [handler], logging.DEBUG

        def function(x):
            log.info("first %s", x[0])
            logging.getLogger("test_effects").debug(f"{x[1]}")

        return function, lambda: records

    assert check(make).plan_count == 1


def test_warnings_keep_their_places_and_filters():
    def helper():
        warnings.warn("from the helper", stacklevel=2)

    def function(x):
        warnings.warn("here", stacklevel=1)
        helper()
        warnings.warn("for the caller", stacklevel=2)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.warn("hidden", stacklevel=1)
        return x

    assert check(lambda: function).plan_count == 1


SETTINGS = {"order": 2}


def test_files_are_read_and_written_on_each_call(tmp_path):
    log, saved = tmp_path / "log.txt", str(tmp_path / "saved.npy")

    def make():
        log.unlink(missing_ok=True)

        def function(x):
            existed = os.path.exists(log)
            with open(log, "a") as file:
                file.write(f"{x[0]}\n")
                print(x[1], json.dumps(SETTINGS), file=file)
            np.save(saved, x[x > 0])
            return existed, np.load(saved) + 1, len(pathlib.Path(log).read_text())

        return function, log.read_text

    check(make)


def test_a_file_is_closed_when_the_call_fails(tmp_path):
    def function(x, index):
        with open(tmp_path / "log.txt", "a") as file:
            file.write("opened\n")
            file.write(f"{x[index]}\n")

    gradient = nnvm.grad(lambda x, index: function(X, index) or x)
    gradient(1.0, np.array([1]))
    with pytest.raises(IndexError):
        gradient(1.0, np.array([99]))
    assert (tmp_path / "log.txt").read_text() == "opened\n[-1.2]\nopened\n"


def test_a_clock_is_read_at_its_place():
    @nnvm.jit
    def timed(x):
        start = time.perf_counter()
        y = np.sort(x)
        return y, start, time.perf_counter()

    for _ in range(3):
        before = time.perf_counter()
        _, start, end = timed(np.sin(np.arange(200_000.0)))
        after = time.perf_counter()
        assert before <= start < end <= after
    assert timed.plan_count == 1


def test_compiled_code_goes_on_from_foreign_results():
    def function(x):
        solution = lapack.dgtsv(x[1:], x + 5, x[1:], x)[3]
        return zlib.crc32(np.cumsum(x > 0)), solution * 2, np.packbits(x > 0) + 1

    assert check(lambda: function).plan_count == 1


def test_foreign_code_may_write_to_its_arguments():
    def function(x):
        y = x * 2
        before = y.sum()
        io.BytesIO(np.arange(3.0).tobytes()).readinto(y[2:5])
        io.BytesIO(bytes(8)).readinto(x)
        return before, y + x

    assert check(lambda: function).plan_count == 1


def test_an_error_of_a_step_reaches_its_handler(tmp_path):
    path = str(tmp_path / "weights.npy")

    @nnvm.jit
    def weighted(x):
        try:
            return x * np.load(path)
        except FileNotFoundError:
            return x

    assert weighted(X).tolist() == X.tolist()
    np.save(path, np.full(8, 2.0))
    assert weighted(X).tolist() == (2 * X).tolist()
    os.remove(path)
    assert weighted(X).tolist() == X.tolist()


@pytest.mark.parametrize("bar", [lambda n, file: tqdm(range(n), file=file), trange])
def test_a_progress_bar_is_drawn_once_for_each_call(bar):
    file = io.StringIO()

    def by_tqdm(x):
        total = 0.0
        for i, _ in enumerate(tqdm(range(5000), file=file)):
            total += x[i % 8]
        return x[x > total]

    def by_trange(x):
        total = 0.0
        for i in trange(5000, file=file):
            total += x[i % 8]
        return x[x > total]

    compiled = nnvm.jit(by_trange if bar is trange else by_tqdm, strict=True)
    for (x,) in SCALED:
        compiled(x)
    lines = file.getvalue().split("\n")[:-1]
    assert len(lines) == len(SCALED) and all("5000/5000" in line for line in lines)


def test_a_loss_may_show_its_value(capsys):
    def loss(x):
        value = np.sum(x * x)
        print(f"loss {value:.2f}", x[0])
        return value

    gradient = nnvm.grad(loss)
    for factor in (1.0, 2.0):
        assert gradient(np.array([1.0, 2.0]) * factor).tolist() == [2 * factor, 4 * factor]
    assert capsys.readouterr().out == "loss 5.00 1.0\nloss 20.00 2.0\n"


@pytest.mark.parametrize(
    "leak",
    [
        lambda x: zlib.crc32(x),
        lambda x: lapack.dgtsv(x[1:], x + 5, x[1:], x)[3].sum(),
        lambda x: float(f"{x[0]}"),
        lambda x: np.array([str(x[0])], float)[0],
        lambda x: json.loads(json.dumps(x.tolist()))[0],
        lambda x: np.save(os.devnull + "/never", x),
    ],
)
def test_a_differentiated_value_cannot_enter_foreign_code(leak):
    with pytest.raises(ForeignCodeError, match="stop_gradient") as caught:
        nnvm.grad(lambda x: leak(x) + x[0])(X)
    assert f"{__file__}:{leak.__code__.co_firstlineno}" in str(caught.value)


def test_nor_can_it_come_back_through_a_file(tmp_path):
    def loss(x, is_read):
        with open(tmp_path / "input", "w") as file:
            print(x[0], file=file)
        return x[1] * (np.loadtxt(tmp_path / "input") if is_read else time.time() > 0)

    assert nnvm.grad(loss)(X, False)[1] == 1
    with pytest.raises(ForeignCodeError, match="may read back"):
        nnvm.grad(loss)(X, True)


def test_text_follows_the_print_options_at_its_place():
    def function(x):
        before = f"{x}"
        with np.printoptions(precision=1):
            inside = str(x / 3)
        return before, inside

    check(lambda: function)


def test_output_can_be_redirected():
    def function(x):
        file = io.StringIO()
        with contextlib.redirect_stdout(file):
            print(x[0])
        return file.getvalue()

    check(lambda: function)


def test_other_values_can():
    def loss(x):
        return np.sum(x * lapack.dgtsv(X[1:], X + 5, X[1:], nnvm.stop_gradient(x))[3])

    for (x,) in SCALED:
        np.testing.assert_allclose(nnvm.grad(loss)(x), lapack.dgtsv(X[1:], X + 5, X[1:], x)[3])


def test_an_effect_in_a_batch_is_refused(capsys):
    with pytest.raises(TraceError, match="inside vmap"):
        nnvm.vmap(lambda x: print(x) or x)(X)
    assert capsys.readouterr().out == ""
