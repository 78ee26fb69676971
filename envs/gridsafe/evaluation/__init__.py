"""Scoring a policy: its episodes, their means and intervals, and the scores to compare them with."""
