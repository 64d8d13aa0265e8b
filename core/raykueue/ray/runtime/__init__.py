"""What a running Ray says of itself, and what follows from that."""
