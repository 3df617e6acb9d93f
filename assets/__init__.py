"""The asset graph and its resource; `stages` holds the plain functions under it."""
