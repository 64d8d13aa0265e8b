"""What goes wrong once Kueue has done its part."""
