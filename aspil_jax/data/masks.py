"""Keeps segmentation masks that lie beside their images from being learned as photos."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from PIL import Image

from aspil_jax.data.class_names import class_name
from aspil_jax.data.folders import ClassFiles
from aspil_jax.errors import InputError
from aspil_jax.system.terminal import bulleted, note, plural

_WORD = r"(masks?|segs?|segmentations?|gt|ground.?truth|trimaps?)"
_NAMED = re.compile(rf"(?i)(?<![a-z]){_WORD}(?![a-z])")
_DIGITS = re.compile(r"\d+")
_SAMPLED = 8
_FLAT_COLOURS, _GREY_COLOURS = 32, 256  # a mask that was resized or compressed has many greys
_LOSSLESS = ("PNG", "BMP", "GIF", "TIFF")
_MOST_PIXELS = 50_000_000

_T = TypeVar("_T")


def is_named_like_a_mask(name: str) -> bool:
    return bool(_NAMED.search(name))


def is_mask_folder(name: str) -> bool:
    return name.lower() != "mask" and bool(_NAMED.fullmatch(name))  # "mask" is often a class


def without_masks(files: ClassFiles, is_plain: bool) -> ClassFiles:
    """Leaves out files that are named, paired and coloured as masks are.

    Unless `is_plain`, it raises if they have only some of these signs. It opens only a few files.
    """
    by_key: dict[tuple[str, str], list[Path]] = {}
    for file, name in files:
        by_key.setdefault((name, _pairing_key(file.stem)), []).append(file)
    named = {file for file, name in files if _is_named(file, name)}
    pairs = [pair for pair in by_key.values() if len(pair) > 1]
    masks = [file for pair in pairs if not named.issuperset(pair) for file in pair if file in named]
    if 2 * len(masks) <= len(named):  # a few numbers agree by chance
        masks = []
    if masks and all(_has_few_colours(f, _GREY_COLOURS, "JPEG") is not False for f in _some(masks)):
        note(f"Leaving out {plural(len(masks), 'mask')}, such as {masks[0]}.")
        left_out = set(masks)
        return [pair for pair in files if pair[0] not in left_out]
    if not is_plain and (found := masks or _flat_twins(pairs) or _flat_class(files)):
        raise InputError(
            "Files such as these seem to be masks of the other images. Move them out, or add "
            f"--config.data.layout=plain to take them as photos.{bulleted(found[:3])}"
        )
    return files


def _pairing_key(stem: str) -> str:
    """Returns what `img_07`, `mask_07` and `07_mask_2` have in common."""
    if _NAMED.search(stem):
        stem = next((part for part in _NAMED.split(stem)[::2] if part.strip("_-. ")), stem)
    return " ".join(_DIGITS.findall(stem)) or stem.strip("_-. ")


def _is_named(file: Path, name: str) -> bool:
    """Returns whether the file, or a folder inside its class's own, is called a mask."""
    inside = class_name(file.as_posix()).rpartition(f"{name}/")[2]
    return is_named_like_a_mask(inside) and (
        not is_named_like_a_mask(name) or is_named_like_a_mask(inside.replace(name, ""))
    )


def _flat_twins(pairs: list[list[Path]]) -> list[Path]:
    """Returns some masks if, among files of one number, there is mostly a flat one and a photo."""
    sample, found = [pair[:2] + pair[2:][-1:] for pair in _some(pairs)], []
    for pair in sample:
        flat = [file for file in pair if _has_few_colours(file, _FLAT_COLOURS)]
        found += flat[:1] if len(flat) < len(pair) else []
    return found if len(found) > max(1, 0.75 * len(sample)) else []


def _flat_class(files: ClassFiles) -> list[Path]:
    """Returns some masks if they fill a folder named for them, and the others have more colours."""

    def are_flat(sample: Iterable[Path], most: int) -> bool:
        return all(_has_few_colours(file, most, "JPEG") for file in sample)

    suspects = set(filter(is_named_like_a_mask, {name for _, name in files}))
    for suspect in sorted(suspects):
        sample = _some([file for file, name in files if name == suspect])
        others = _some([file for file, name in files if name not in suspects])
        for most in (_FLAT_COLOURS, _GREY_COLOURS):
            if are_flat(sample, most) and not are_flat(others, most):
                return list(sample)
    return []


def _some(items: Sequence[_T]) -> Sequence[_T]:
    return items[:: len(items) // _SAMPLED + 1]


def _has_few_colours(file: Path, most: int, *other_formats: str) -> bool | None:
    """Returns None for a file that it cannot judge."""
    if not file.is_file():  # opening a pipe would wait for ever
        return None
    try:
        with Image.open(file, formats=(*_LOSSLESS, *other_formats)) as image:
            if image.width * image.height > _MOST_PIXELS:
                return None
            return (image.convert("I") if ";" in image.mode else image).getcolors(most) is not None
    except Exception:  # Pillow raises many kinds, and the decoder will report the file
        return None
