"""Images: tensors whose last three axes are height, width and channels."""
