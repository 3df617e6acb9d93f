"""Baselines that read a history in order."""
