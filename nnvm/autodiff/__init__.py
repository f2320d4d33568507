"""Reverse mode, forward mode, batching and sparsity, on graphs."""
