"""What a model makes of the maze before and after training. See docs/probes.md."""
