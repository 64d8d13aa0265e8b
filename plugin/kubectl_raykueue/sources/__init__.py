"""Where objects come from: an API server, a snapshot, or files."""
