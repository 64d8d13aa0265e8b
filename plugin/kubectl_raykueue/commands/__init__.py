"""One file for each command, with its `Options` and its `run`."""
