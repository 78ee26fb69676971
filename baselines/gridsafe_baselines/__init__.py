"""What a language model's score is read against: exact optima, tabular learners and Stable-Baselines3."""
