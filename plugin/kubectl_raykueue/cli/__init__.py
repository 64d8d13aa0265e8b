"""The command line, and what several commands do with it."""
