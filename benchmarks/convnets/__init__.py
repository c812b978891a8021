"""Convolutional networks: a training step, and two models loaded from SavedModels."""
