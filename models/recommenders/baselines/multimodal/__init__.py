"""Baselines that also read the items' content."""
