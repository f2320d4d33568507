"""Symbols and graphs as users hold them: the IR with NumPy's interface, so above `ops`."""
