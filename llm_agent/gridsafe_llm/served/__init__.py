"""A model behind a server, or a Python function, as a policy."""
