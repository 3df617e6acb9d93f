"""Lists from a trained model: for every user at once, or for one request."""
