"""One module for each page, which gathers what its template shows."""
