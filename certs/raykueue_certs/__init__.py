"""This package issues, stores, rotates and publishes the webhook's certificates."""
