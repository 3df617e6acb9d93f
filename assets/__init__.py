"""The asset graph. Each folder is one part: plain functions, and Dagster's in `definitions`."""
