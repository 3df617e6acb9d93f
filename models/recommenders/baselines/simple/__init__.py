"""Baselines that need no gradient descent."""
