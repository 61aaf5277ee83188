"""What every kind of run shares: the lifecycle, the runner, and the statistics."""

DEFAULT_TIMEOUT_S = 300  # for one answer in `ask` and `bench`, whichever way the run was started
