"""Reading and writing files: those that people type, those that must survive a kill, and the cache."""
