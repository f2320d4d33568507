"""The loop IR: its builder, passes, printer and interpreter. docs/loops.md describes it."""
