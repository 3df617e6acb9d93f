"""The nearest other items, and the most alike other users."""
