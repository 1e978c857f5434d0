"""Runs a trained network: embeddings, class scores, the `Model` that users load, and exports."""

DEFAULT_REJECTED_SHARE = 0.05
