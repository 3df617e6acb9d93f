"""Failures that a user can mend, shown without a traceback."""


class ModelError(Exception):
    """The message names the cause and the remedy."""


class DivergedError(ModelError):
    """Training produced numbers that are not finite."""
