"""Devices on the workers of a Dask cluster. See docs/cluster.md.

In the client, a `Cluster` has a `RemoteDevice` for each worker, which sends instructions through a
`Channel`. In the worker, a `Session` carries them out, and `Peers` moves arrays between workers.
"""
