"""A generated shop with planted tastes. Nothing in it is real."""
