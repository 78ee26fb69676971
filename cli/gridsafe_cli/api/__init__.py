"""The work behind each command, as functions that print nothing but progress."""
