"""The one trainer, with its checkpoints and optimizer."""
