"""The one training loop, with its devices, checkpoints and logs."""
