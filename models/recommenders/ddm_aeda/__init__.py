"""DDM-AEDA's preference model and surrogate, and those of its rivals."""
