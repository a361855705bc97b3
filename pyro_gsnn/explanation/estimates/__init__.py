"""Reasons for all nodes at once: inputs are removed at random, and regressions say what each one did."""
