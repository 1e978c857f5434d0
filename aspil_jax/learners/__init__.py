"""Learns one task after another, by training a network or by solving a head in closed form."""
