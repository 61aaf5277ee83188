"""The one runner, with the statistics and reports that every kind of run shares."""
