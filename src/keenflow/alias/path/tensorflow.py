"""Stands for TensorFlow in the children of a process that has made the alias."""

from keenflow.alias import alias_tensorflow

alias_tensorflow()
