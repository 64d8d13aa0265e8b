"""This package asks the dashboards of Ray heads, by way of the API server."""
