"""The monitor's side of the history: what it tells the store, and when."""
