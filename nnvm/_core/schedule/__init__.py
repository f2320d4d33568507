"""From a graph of primitives to a program: fusion, placement, memory and lowering."""
