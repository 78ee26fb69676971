"""From a world's state to the next user message."""
