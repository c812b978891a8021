"""Runs other libraries' tests on keenflow, unchanged. See docs/programs.md."""
