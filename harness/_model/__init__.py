"""The pretrained model, run without padding, and the heads on top of it."""
