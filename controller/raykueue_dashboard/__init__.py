"""The controller that makes the resources around each dashboard's login proxy."""
