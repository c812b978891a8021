"""Version 1's graphs and sessions, as far as running a model needs them."""
