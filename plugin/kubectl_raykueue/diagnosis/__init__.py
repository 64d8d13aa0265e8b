"""Working out why Ray work is not running."""
