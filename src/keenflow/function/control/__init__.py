"""Conditionals and loops inside functions."""
