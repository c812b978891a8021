"""Objects that hold variables, and the files that they are saved in."""
