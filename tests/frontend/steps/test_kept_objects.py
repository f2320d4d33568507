"""What foreign code has kept is one object for it and the function, or the call is an error."""

import queue

import numpy as np
import pytest
from twins import X, check

import nnvm
from nnvm.errors import TraceError


def changed_and_restored(box, x):
    y = np.round(x * 20)
    box.put(y)
    y += 1
    total = box.get().sum()
    y -= 1
    return total


def changed_by_the_other_name(box, x):
    y = x * 2
    box.put(y)
    other = box.get()
    other += 1
    return y.sum()


def appended(box, x):
    items = [1.0]
    box.put(items)
    items.append(2.0)
    return x * len(box.get())


def appended_by_the_other_name(box, x):
    items = [1.0]
    box.put(items)
    box.get().append(2.0)
    return x * len(items)


def replaced(box, x):
    fields = {"a": x * 2}
    box.put(fields)
    fields["a"] = x
    return box.get()["a"]


def in_a_tuple(box, x):
    y = x * 2
    box.put((y, "label"))
    y += 1
    return box.get()[0].sum()


def deep_in_a_dict(box, x):
    y = x * 2
    box.put(item={"rows": [y]})
    y += 1
    return box.get()["rows"][0].sum()


def appended_in_a_loop(box, x):
    items = [1.0]
    box.put(items)
    for i in range(100):
        items.append(x[i % 8])
    return len(box.get())


def in_a_tuple_in_a_loop(box, x):
    y = x * 2
    for i in range(100):
        y += 1
        box.put((i, y))
    return box.get()[1].sum()


CHANGING = [
    in_a_tuple_in_a_loop,
    changed_and_restored,
    changed_by_the_other_name,
    appended,
    appended_by_the_other_name,
    replaced,
    in_a_tuple,
    deep_in_a_dict,
    appended_in_a_loop,
]


@pytest.mark.parametrize("function", CHANGING)
def test_a_later_change_is_an_error(function):
    with pytest.raises(TraceError, match="give that a copy"):
        nnvm.jit(function)(queue.Queue(), X)


def test_what_is_left_alone_compiles():
    def make():
        box = queue.Queue()

        def function(x):
            y = x * 2
            box.put({"rows": [y], "pair": (y + 1, "label")})
            return y.sum()

        return function, lambda: list(box.queue)

    assert check(make).plan_count == 1


def test_a_captured_list_that_a_foreign_object_holds():
    def make():
        box, items = queue.Queue(), []
        for _ in range(5):
            box.put(items)

        def function(x):
            items.append(1.0)
            return x * len(box.get())

        return function, lambda: items

    check(make, warns="can reach an object")
