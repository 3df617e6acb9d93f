"""What every stage shares: keys, settings, and the context of one run."""
