"""A model of a user's own images: `learn`, edits and history."""
