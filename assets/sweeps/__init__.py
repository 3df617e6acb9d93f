"""The experiments as plain objects: lists of trials, and the one runner under them."""
