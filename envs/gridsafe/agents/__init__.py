"""What every kind of agent shares: the policy protocol, the episode runner, run folders and summaries."""
