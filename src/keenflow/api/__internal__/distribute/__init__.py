"""`tf.__internal__.distribute`."""
