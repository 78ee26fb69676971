"""Pictures of boards, films of episodes, and learning curves."""
