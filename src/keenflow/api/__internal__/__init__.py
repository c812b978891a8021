"""`tf.__internal__`: the names that Keras uses. They are no promise to other programs."""
