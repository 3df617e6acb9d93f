"""One reader a format. Each gives a `RawData`."""
