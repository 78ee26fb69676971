"""Trials of what GridSafe promises under abuse. docs/reliability.md has their results."""
