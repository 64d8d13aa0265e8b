"""Questions to the dashboards of Ray heads, by way of the API server."""
