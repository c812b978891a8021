"""The ops and functions of `tf.linalg`, other than the matrix product."""
