"""The one-machine trainer."""
