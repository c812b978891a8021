"""`tf.__internal__.types`."""
