"""Runs a trained network: embeddings, class scores, the `Model` that users load, and exports."""
