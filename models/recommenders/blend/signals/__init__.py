"""What blend knows of a user and an item: a file for each kind."""
