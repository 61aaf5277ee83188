"""The Datasette plugin: pages, the JSON API, and the one gate in front of them and of Datasette's own pages."""
