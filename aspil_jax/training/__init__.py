"""The training step and loop. They run any stage, and never see a method's name."""
