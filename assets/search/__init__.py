"""Interactive search, for people and for simulated users."""
