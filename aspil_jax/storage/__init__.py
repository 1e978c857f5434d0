"""A workdir and the snapshots in it."""
