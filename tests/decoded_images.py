"""Small pictures, and what the decoder makes of them."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

from aspil_jax.data.decoding import Decoder
from aspil_jax.data.given_images import as_sources
from aspil_jax.data.pixels import Reading

SHAPE = (16, 16, 3)
COLOUR = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
GREY = COLOUR[..., :1].repeat(3, -1)
SMOOTH = np.asarray(Image.fromarray(COLOUR[:2, :2]).resize((16, 16), Image.Resampling.BICUBIC))


def decoded(given, **reading):
    decoder = Decoder(Reading(SHAPE, **reading))
    batches = list(decoder.batches((source, None) for source in as_sources(given)))
    decoder.report()
    return batches[0][0][0]


def saved(image, kind="png", **options):
    image.save(content := io.BytesIO(), kind, **options)
    return content.getvalue()


def chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + zlib.crc32(kind + content).to_bytes(4)


def digest(given, **reading):
    (batch,) = Decoder(Reading(SHAPE, **reading)).batches((one, None) for one in as_sources(given))
    return batch.digests[0]
