"""The folder that a run writes, with its checkpoints and the rules for resuming it."""
