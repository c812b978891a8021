"""Loads SavedModels."""
