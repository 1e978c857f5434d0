"""The data sets and their readers. `data/tasks.py` lists them by name."""
