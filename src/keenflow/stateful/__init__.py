"""Objects that keep their own state in variables."""
