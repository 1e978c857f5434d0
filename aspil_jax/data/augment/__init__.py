"""Training augmentations, which run on the device. `pipelines.py` lists them by name."""
