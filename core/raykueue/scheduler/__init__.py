"""A pure model of what Kueue would do, and the only answer to "will it start?"."""
