"""Planning time and run time of gradients through plain Python loops."""

import numpy as np

import nnvm

from .gradient_programs import PROGRAMS


class LoopGradients:
    params = (list(PROGRAMS),)
    param_names = ("program",)

    def setup(self, name: str) -> None:
        self.function, arguments = PROGRAMS[name]
        self.arguments = arguments(np.random.default_rng(0))
        self.compiled = nnvm.value_and_grad(self.function, strict=True)
        self.compiled(*self.arguments)

    def time_plan_and_run(self, name: str) -> None:
        nnvm.value_and_grad(self.function, strict=True)(*self.arguments)

    def time_run(self, name: str) -> None:
        self.compiled(*self.arguments)
