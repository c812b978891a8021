"""The files of a checkpoint: `PREFIX.index`, and the shards `PREFIX.data-00000-of-00001`."""
