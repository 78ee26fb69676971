"""Exact finite-horizon dynamic programming over a world's own compiled rules. See docs/solver.md."""
