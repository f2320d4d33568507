"""Runs a Python function on stand-ins for its arrays, and records what it does."""
