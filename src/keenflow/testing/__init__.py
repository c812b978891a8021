"""Support for tests that users write."""
