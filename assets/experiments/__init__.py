"""The experiments: lists of trials, and the one runner under them."""
