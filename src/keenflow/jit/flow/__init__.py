"""Loops, branches and tensor lists as terms, so that they run inside a native call."""
