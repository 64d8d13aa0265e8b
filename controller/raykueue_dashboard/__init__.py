"""The controller of the resources around each dashboard's login proxy."""
