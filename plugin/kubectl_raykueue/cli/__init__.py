"""The command line: its flags, help and completion."""
