"""The backbone that reads a frozen encoder's features, as a map of one position."""

import flax.linen as nn

from aspil_jax.models.backbones.base import Backbone
from aspil_jax.models.channels import FeatureMap
from aspil_jax.models.layers import ConvNorm, Mode


class Perceptron(Backbone):
    """Two dense layers of `width` channels. They declare their spaces, so isolation works."""

    @nn.compact
    def __call__(self, x: FeatureMap, mode: Mode) -> list[FeatureMap]:
        x = FeatureMap(x.values * x.values.shape[-1] ** 0.5, None)  # from unit length to variance
        hidden = nn.relu(ConvNorm(self.width, "level1", name="level1")(x, mode))
        first = FeatureMap(hidden, "level1")
        return [first, self.last_level(first, mode)]

    @nn.compact
    def last_level(self, x: FeatureMap, mode: Mode) -> FeatureMap:
        y = FeatureMap(ConvNorm(self.width, "level2", name="level2")(x, mode), "level2")
        masked = self.masking.apply(y, x)
        return FeatureMap(masked if self.signed else nn.relu(masked), "level2")
