"""One module for each page. It gathers what its template shows, and writes no HTML."""
