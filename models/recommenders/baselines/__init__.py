"""The models that ours are compared with."""
