"""Tables in databases, in buckets and on web servers, copied into the lake to be read as files."""
