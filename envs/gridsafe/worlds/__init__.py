"""One file for each world: its settings, palette and rules."""
