"""What a shop tells the running service: events, and changes of stock and price."""
