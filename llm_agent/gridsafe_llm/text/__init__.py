"""A world as a conversation. Nothing here needs torch."""
