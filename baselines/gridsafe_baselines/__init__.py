"""The classic learners that a language model is compared with: tabular ones, and Stable-Baselines3's."""
