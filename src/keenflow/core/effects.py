"""The effects that an op declares."""

import enum


class Effect(enum.Flag):
    """What an op does besides computing its outputs. Passes keep effects in program order."""

    NONE = 0
    READ = enum.auto()
    WRITE = enum.auto()
    RANDOM = enum.auto()
    IO = enum.auto()
    # Its result depends on the device that runs it.
    LOCAL = enum.auto()
    # It may block until an op on another device or thread has started.
    WAIT = enum.auto()
    # It exists to fail on bad values, so it runs even if nothing uses its outputs.
    CHECK = enum.auto()
