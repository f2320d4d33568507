"""Passes over the statements of a region. docs/control-flow.md says what each is for."""
