"""This controller makes the resources around each dashboard's login proxy."""
