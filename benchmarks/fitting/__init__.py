"""Keras's `fit`, on keenflow and on its three other back ends."""
