"""Issuing, storing, rotating and publishing the webhook's certificates."""
