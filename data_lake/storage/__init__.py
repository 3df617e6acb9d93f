"""Immutable results, locks and caches, and how they are cleared or erased."""
