"""From a dataset's files, through the data gate, to its interactions and items."""
