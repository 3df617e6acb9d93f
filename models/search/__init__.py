"""Interactive search: DDM-AEDA's loop, over any model that can stand in for a person's taste."""
