"""What runs a world: its declaration, its chance, and the compiled loops over a batch of episodes."""


def is_built_in(definition: object) -> bool:
    """Says whether a world's class or rule is GridSafe's own."""
    return definition.__module__.startswith("gridsafe.")
