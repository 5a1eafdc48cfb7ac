"""The pretrained model as a backbone, the rows that it reads, and the heads on top of it."""
