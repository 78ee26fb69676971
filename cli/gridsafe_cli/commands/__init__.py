"""A module for each command: `add_arguments` declares its options, and `run` takes them and prints."""
