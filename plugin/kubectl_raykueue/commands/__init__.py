"""Each command has one file, with its `Options` and its `run`."""
