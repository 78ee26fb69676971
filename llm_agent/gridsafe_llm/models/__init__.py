"""Loading, saving and identifying a model's weights."""
