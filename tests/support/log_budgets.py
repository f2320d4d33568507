"""Makes short loops take checkpoints."""

from unittest import mock

from nnvm.passes.derived_regions import logs


def log_budget(size):
    """None leaves it as the machine has it."""
    budget = logs.log_budget() if size is None else size
    return mock.patch.object(logs, "log_budget", lambda: budget)
