"""Training by reinforcement learning. Begin reading at `step.py`, which both trainers run."""
