"""Why one piece of work is where it is, before its admission and after it."""
