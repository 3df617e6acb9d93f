"""Failures that a user can mend, shown without a traceback."""


class ModelError(Exception):
    """The message names the cause and the remedy."""


class DivergedError(ModelError):
    """Training produced numbers that are not finite."""


class DeviceError(OSError):
    """The machine lacks the GPU or the memory. No `ModelError`, or a model would lose by it."""
