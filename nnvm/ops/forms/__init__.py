"""Scalar forms: what elementwise operators do to one element, written in the loop IR."""
