"""This package says what goes wrong once Kueue has done its part."""
