"""All that is imported from Dagster's private modules, for want of a public name."""

from dagster._core.execution.retries import RetryMode
from dagster._utils.interrupts import capture_interrupts

__all__ = ["RetryMode", "capture_interrupts"]
