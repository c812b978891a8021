"""`tf.__internal__.tracking`: the base classes of objects that are saved."""
