"""Heads that are solved in closed form on an encoder's features. They need only NumPy and SciPy."""
