"""A module a page. Each gathers what its template shows; none writes HTML."""
