"""The backbones, one family a file. `models/network.py` lists them by name."""
