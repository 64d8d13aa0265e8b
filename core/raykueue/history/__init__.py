"""What was held and when, as values, and the one sum over them."""
