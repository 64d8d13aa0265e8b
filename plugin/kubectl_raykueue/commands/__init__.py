"""One module per command. Each is imported only when it runs."""
