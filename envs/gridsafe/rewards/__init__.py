"""Amounts that are added to what a learner is paid. They never enter a reported return."""
