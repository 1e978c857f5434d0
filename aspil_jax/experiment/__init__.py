"""A run over a benchmark's tasks, in one process or several."""
