"""A shop's own tables."""
