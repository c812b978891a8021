"""`tf.__internal__.tf2`."""
