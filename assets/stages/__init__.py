"""Each stage is one plain function of a `Chain`: key, compute, store. None knows Dagster."""
