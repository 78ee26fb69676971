"""What runs a world: its declaration, its chance, and the compiled loops over a batch of episodes."""


def is_built_in(definition: object) -> bool:
    """Of a world's class or rule."""
    return definition.__module__.startswith("gridsafe.")
