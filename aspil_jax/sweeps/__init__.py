"""The paper's tables, as named sets of runs."""
