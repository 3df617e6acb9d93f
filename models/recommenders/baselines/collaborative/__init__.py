"""Baselines that learn from interactions alone."""
