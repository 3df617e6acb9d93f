"""Dagster's jobs, schedules, sensors and executors, and launching a run."""

PRELOADING = f"{__name__}.preloading"
