"""Writes the derivatives and batches of regions. docs/loop-derivatives.md explains how."""
