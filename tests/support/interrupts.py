"""Presses Ctrl-C in a test. SIGINT itself would not do: a job in the background ignores it."""

import contextlib
import gc
import signal

import pytest

needs_timers = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timers")


@contextlib.contextmanager
def interrupt_after(seconds):
    """Counts processor time.

    No collection starts meanwhile, as Python drops an interrupt that lands in one's callbacks.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(0)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
        gc.set_threshold(*thresholds)
