"""Python's loops and branches as statements in running order, over values and mutable buffers."""
