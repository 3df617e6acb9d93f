"""Dagster's jobs, schedules, sensors and executors, and launching a run."""
