"""`tf.io`: files, records, and the decoding of bytes."""
