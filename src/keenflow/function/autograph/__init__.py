"""Turns Python's control flow on tensors into control-flow ops.

A function's syntax tree is rewritten so that each `if`, loop and call goes through a `Runtime`,
which does what Python does until it meets a tensor. Only then are the variables analysed.
"""

from keenflow.function.autograph.callables import callback, convert

__all__ = ["callback", "convert"]
