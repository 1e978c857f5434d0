"""Regions, exemplars and metrics: the pure functions of class-incremental learning."""
