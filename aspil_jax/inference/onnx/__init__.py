"""Translates a traced JAX function into ONNX, so that no network is defined a second time."""
