"""This package has the command line, and what several commands do with it."""
