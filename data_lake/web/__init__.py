"""All that the lake gets over HTTP: publishers' files, and pictures that the data links to."""
