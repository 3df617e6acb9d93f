"""A generated shop with planted tastes. Nothing in it is real."""

DEFAULT_USERS = 1500
