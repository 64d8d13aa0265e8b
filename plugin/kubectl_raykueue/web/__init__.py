"""The pages of `kubectl raykueue ui`. They show what the commands would, and decide nothing."""
