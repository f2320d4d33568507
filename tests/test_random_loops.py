import os
import random

import numpy as np
import pytest
from as_python import assert_same
from random_loops import LoopProgram
from thread_counts import threads

import nnvm

PROGRAMS = int(os.environ.get("NNVM_TEST_PROGRAMS", "150"))


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_loops_give_pythons_bits(seed):
    program = LoopProgram(random.Random(seed))
    compiled = nnvm.jit(program.function, strict=True)
    print(program.text)
    for count in (1, 2, 5):
        ours, theirs = program.arguments(count), program.arguments(count)
        try:
            with np.errstate(all="ignore"):
                expected = program.function(*theirs)
        except IndexError:
            with threads(count), pytest.raises(IndexError):
                compiled(*ours)
            continue
        with threads(count):
            assert_same(compiled(*ours), expected)
        assert_same(ours, theirs)
