"""The `harness` command. Only the commands that run a model import torch."""
