"""`tf.graph_util`."""
