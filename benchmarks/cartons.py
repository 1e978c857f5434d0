"""Draws photos of look-alike cartons, which differ within a brand only by colour and print.

Each class is photographed on a few visits to a shop, and a visit has its own shelf, neighbours and
light. No visit is in both splits, so a model that learns the shelf fails.
"""

import colorsys
import io
import itertools
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

_KINDS_OF_EACH_BRAND = (6, 6, 5, 4, 3, 3, 2, 2)
_PHOTOS_A_VISIT = 4
_WIDTH, _HEIGHT, _SHELF = 100, 220, 700

Random = np.random.Generator


def photos(
    seed: int, each: int, size: tuple[int, int] = (348, 348)
) -> Iterator[tuple[Image.Image, int, bool]]:
    """Yields `each` training and test photos of 31 kinds, as (photo, label, is for training)."""
    random = np.random.default_rng(seed)
    brands = [_brand(random, kinds) for kinds in _KINDS_OF_EACH_BRAND]
    cartons = [(carton, brand) for brand in brands for carton in brand]
    others = [carton for _ in range(6) for carton in _brand(random, 3)]
    for (label, (carton, brand)), is_training in itertools.product(enumerate(cartons), (1, 0)):
        for number in range(each):
            if number % _PHOTOS_A_VISIT == 0:
                shelf = _shelf(random, carton, brand + others)
                light = random.uniform(0.7, 1.05) * np.exp(random.normal(0, 0.06, 3))
            yield _photo(random, shelf, light, size), label, bool(is_training)


def _colour(random: Random, saturation: float) -> tuple[int, ...]:
    shade = random.random(), saturation * random.uniform(0.5, 1), random.uniform(0.55, 0.95)
    return tuple(int(255 * value) for value in colorsys.hsv_to_rgb(*shade))


def _word(random: Random) -> str:
    return "".join(random.choice(list("aeioulmnrstkgj"), random.integers(4, 8))).title()


def _brand(random: Random, kinds: int) -> list[Image.Image]:
    paper = (240, 238, 230) if random.random() < 0.6 else _colour(random, 0.6)
    name, ink, band = _word(random), _colour(random, 1), random.integers(25, 60)
    logo, label, picture = random.permutation([45, 100, 160])
    has_stripes, has_fruit = random.random(2) < (0.35, 0.6)
    cartons = []
    for _ in range(kinds):
        pen = ImageDraw.Draw(carton := Image.new("RGB", (_WIDTH, _HEIGHT), paper))
        accent, fruit = _colour(random, 1), _colour(random, 1)
        for left in range(0, _WIDTH, 16) if has_stripes else ():
            pen.rectangle((left, picture - 28, left + 7, picture + 28), accent)
        pen.rectangle((0, label - band // 2, _WIDTH, label + band // 2), accent)
        pen.ellipse((12, logo - 20, 88, logo + 20), ink)
        for x, y in random.normal((50, picture), (18, 9), (random.integers(2, 7) * has_fruit, 2)):
            pen.circle((x, y), random.uniform(7, 14), fruit, "black")
        pen.line((0, 18, _WIDTH, 18), "gray", 2)
        pen.circle((50, 9), 8, "white", "gray")
        lines = (name, logo, 19, "white"), (_word(random), label, 20, "white")
        for text, y, points, fill in (*lines, (f"{random.integers(40) / 10}%", 205, 14, ink)):
            pen.text((50, y), text, fill, ImageFont.load_default(points), "mm")
        cartons.append(carton)
    return cartons


def _shelf(random: Random, carton: Image.Image, others: list[Image.Image]) -> Image.Image:
    """Returns three rows of cartons, with `carton` in the middle, standing or held in a hand."""
    pen = ImageDraw.Draw(shelf := Image.new("RGB", (_SHELF, _SHELF), _colour(random, 0.15)))
    is_held = random.random() < 0.5
    for row, column in itertools.product(range(3), range(7)):
        if column == 0 or random.random() < 0.5:
            neighbour = others[random.integers(len(others))]
        is_own = not is_held and row == 1 and abs(column - 3) <= random.integers(2)
        if is_own or random.random() < 0.85:
            shelf.paste(carton if is_own else neighbour, (106 * column - 18, 250 * row - 10))
        pen.rectangle((106 * column - 18, 250 * row + 210, _SHELF, 250 * row + 228), "silver")
        pen.text((106 * column, 250 * row + 213), f"{random.integers(900, 3000) / 100}", "black")
    if is_held:
        shelf = shelf.resize((_SHELF // 2,) * 2).filter(ImageFilter.GaussianBlur(0.7))
        shelf = Image.fromarray(np.tile(np.asarray(shelf), (2, 2, 1)))
        pen, skin, top = ImageDraw.Draw(shelf), (215, 160, 135), int(random.integers(330, 400))
        pen.line((330, top + 30, 200, _SHELF), skin, 80)
        shelf.paste(carton.point(lambda value: 0.6 * value).resize((30, _HEIGHT)), (400, 240))
        shelf.paste(carton, (300, 240))
        pen.line((280, top + 40, 322, top), skin, 22)
    return shelf


def _photo(
    random: Random, shelf: Image.Image, light: np.ndarray, size: tuple[int, int]
) -> Image.Image:
    half = random.uniform(110, 190) * np.array(size) / np.sqrt(size[0] * size[1])
    angle = random.normal(0, 0.15)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    corners = (
        np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)]) + random.normal(0, 0.13, (4, 2))
    ) * half
    corners = corners @ turn + random.normal(_SHELF / 2, 22, 2)
    view = shelf.transform(size, Image.Transform.QUAD, [*corners.flat], Image.Resampling.BILINEAR)
    view = view.filter(ImageFilter.GaussianBlur(random.uniform(0, 1.3)))
    shade = 1 + np.linspace(-1, 1, size[1])[:, None, None] * random.normal(0, 0.15)
    pixels = np.asarray(view) * light * shade + random.uniform(0, 20)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file := io.BytesIO(), "JPEG")
    return Image.open(file)
