"""Calls from C, on keenflow's library and on TensorFlow's."""
