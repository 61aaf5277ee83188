"""Where the time went. Only `reading.py` touches the database; the rest is arithmetic and layout."""
