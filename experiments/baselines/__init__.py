"""The classic baselines on every world. `make results` runs it."""
