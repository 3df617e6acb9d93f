"""Train a model on the lake's tables, evaluate it, and load it again."""
