"""A conversation as token ids, through a model's own chat template."""
