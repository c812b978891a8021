"""`tf.__internal__.smart_cond`."""
