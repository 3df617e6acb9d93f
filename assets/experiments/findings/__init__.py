"""Results as tables and plots, read from the catalog."""
