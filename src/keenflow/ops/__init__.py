"""Op declarations, one file per family."""
