"""What runs a world: its declaration, its chance, and the compiled loops over a batch of episodes."""
