"""Devices that are built on the public interfaces of `keenflow.runtime`."""
