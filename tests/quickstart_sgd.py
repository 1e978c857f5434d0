"""The digits of `quickstart.py`, under the paper's optimiser and schedule."""

from aspil_jax import recipes


def get_config():
    config = recipes.bundled("quickstart.py")
    recipes.use_sgd_recipe(config)
    config.aspil.rate = 0.1
    return config
