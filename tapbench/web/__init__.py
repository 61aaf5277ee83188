"""The Datasette plugin and its access gate."""
