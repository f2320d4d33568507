"""Traces the loops and branches of rewritten code into regions of statements."""
