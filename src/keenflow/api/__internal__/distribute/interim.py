"""`tf.__internal__.distribute.interim`."""
