"""Files, processes, XLA's settings and the terminal: what every layer needs from the machine."""
