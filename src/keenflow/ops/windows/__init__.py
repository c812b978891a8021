"""The ops that slide a window over an image: convolutions, pools and morphology."""
