"""A source is where objects come from: an API server, a snapshot, or files."""
