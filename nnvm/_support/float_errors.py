"""What `np.errstate` and `np.seterr` have asked for."""

import contextvars

import numpy as np


def _find_settings() -> contextvars.ContextVar[object]:
    with np.errstate(all="ignore"):
        (variable,) = contextvars.copy_context()
    return variable


# The variable in which NumPy keeps them. Reading it is far quicker than `np.geterr`.
FLOAT_SETTINGS = contextvars.Context().run(_find_settings)


def asked_modes() -> tuple[tuple[str, str], ...]:
    """The kinds of error that lead to more than NumPy's usual warning, with their modes."""
    modes = ((kind, str(mode)) for kind, mode in np.geterr().items())
    return tuple((kind, mode) for kind, mode in modes if mode not in ("ignore", "warn"))
