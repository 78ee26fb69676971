"""GridSafe on verl. Importing this package imports neither verl nor Ray."""
