"""What people do to films, drawn with Pillow. Training draws its own with OpenCV, and shares no code with these."""

import io

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

SIDE = 768  # of a film, before it is altered


def open_film(path):
    film = Image.open(path).convert("L")
    return ImageOps.contain(film, (SIDE, SIDE), Image.Resampling.BICUBIC)


def save(picture, format="PNG"):
    file = io.BytesIO()
    picture.save(file, format, compress_level=1, quality=85)
    return file.getvalue()


def _font(size):
    return ImageFont.load_default(size)


def lettering(rng, film):
    film = film.copy()
    draw = ImageDraw.Draw(film)
    draw.text((20, 15), "DOE^JANE  ID 004217\nCHEST AP SUPINE\n2020-04-11 09:42", 255, _font(26))
    draw.text((film.width - 90, 30), "L", 255, _font(70))
    place = film.width * rng.uniform(0.15, 0.55), film.height * rng.uniform(0.3, 0.6)
    draw.text(place, "PORTABLE day 3", 255, _font(36), stroke_width=1, stroke_fill=0)
    return film


def watermark(rng, film):
    layer = Image.new("L", (2 * SIDE, 2 * SIDE))
    for row in range(0, 2 * SIDE, 170):
        ImageDraw.Draw(layer).text((-row // 3, row), "SAMPLE © archive " * 4, int(rng.integers(45, 75)), _font(84))
    layer = layer.rotate(rng.uniform(20, 40)).crop(
        (SIDE // 2, SIDE // 2, SIDE // 2 + film.width, SIDE // 2 + film.height)
    )
    return Image.composite(Image.new("L", film.size, 255), film, layer)


def arrows(rng, film):
    shape = np.array([[0, 0], [34, -22], [34, -7], [105, -7], [105, 7], [34, 7], [34, 22]])
    film = film.copy()
    for _ in range(3):
        angle = rng.uniform(0, 2 * np.pi)
        points = shape @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
        points += film.size * rng.uniform(0.25, 0.75, 2)
        ImageDraw.Draw(film).polygon(points.ravel().tolist(), int(rng.choice([0, 255, 255])), 0)
    return film


def glare(rng, film):
    light = Image.new("L", film.size)
    centre, reach = film.size * rng.uniform(0.28, 0.7, 2), SIDE * rng.uniform(0.08, 0.2, 2)
    ImageDraw.Draw(light).ellipse([*(centre - reach), *(centre + reach)], int(rng.integers(110, 230)))
    return Image.composite(Image.new("L", film.size, 255), film, light.filter(ImageFilter.GaussianBlur(SIDE / 16)))


def moire(rng, film):
    """Two fine grids, one slightly turned, beat against each other."""
    down, across = np.indices(film.size[::-1]) * 2 * np.pi / rng.uniform(3, 5)
    angle = rng.uniform(0.08, 0.3)
    beat = np.sin(across) * np.sin(across * np.cos(angle) + down * np.sin(angle))
    return Image.fromarray((np.asarray(film) * (0.85 + 0.2 * beat)).clip(0, 255).astype(np.uint8))


def clahe(rng, film):
    return Image.fromarray(cv2.createCLAHE(4, (8, 8)).apply(np.asarray(film)))


def tilt(rng, film):
    return film.rotate(rng.choice([-20, 20]), Image.Resampling.BICUBIC, expand=bool(rng.integers(2)))


def viewer(rng, film):
    screen = Image.new("L", (1920, 1080), int(rng.integers(0, 30)))
    draw = ImageDraw.Draw(screen)
    draw.rectangle([0, 0, 1920, 90], int(rng.choice([60, 225])))
    draw.text((14, 8), "File   View   Tools   Window   Help", 128, _font(20))
    for button in range(18):
        draw.rounded_rectangle([14 + 56 * button, 40, 56 + 56 * button, 82], 8, int(rng.integers(70, 200)))
    draw.rectangle([0, 90, 300, 1080], 45)
    screen.paste(ImageOps.contain(film, (190, 190)), (55, 130))
    for line in range(14):
        draw.text((20, 360 + 44 * line), f"Series {line + 1}   CR   1 image", 210, _font(20))
    shown = ImageOps.contain(film, (int(rng.integers(720, 940)),) * 2)
    screen.paste(shown, (1110 - shown.width // 2, 580 - shown.height // 2))
    draw.text((320, 110), "DOE, JANE\n004217\nCHEST", 240, _font(22))
    draw.text((1700, 990), "W 4096  L 2048\nZoom 38%", 240, _font(22))
    return screen


def phone(rng, film):
    """A screenshot of a chat."""
    screen = Image.new("L", (1080, 2200), int(rng.choice([18, 235])))
    draw = ImageDraw.Draw(screen)
    draw.rectangle([0, 0, 1080, 230], 80)
    draw.text((40, 20), "09:41" + " " * 60 + "4G  87%\n\n<  Ward 4", 255, _font(46))
    for top in (290, 1640, 1830):
        draw.rounded_rectangle([40, top, 840, top + 140], 40, 150)
        draw.text((80, top + 40), "Could you look at this one?", 0, _font(48))
    screen.paste(ImageOps.contain(film, (int(rng.integers(780, 1000)),) * 2), (50, 520))
    return screen


def light_box(rng, film):
    """A photograph, from a little to one side."""
    wall = Image.linear_gradient("L").resize((1600, 1200)).point(lambda level: 50 + level // 4)
    ImageDraw.Draw(wall).rectangle([250, 90, 1350, 1110], 245, 25, 22)
    shown = ImageOps.contain(film, (int(rng.integers(720, 900)),) * 2).point(lambda level: 18 + 0.85 * level)
    wall.paste(shown, (800 - shown.width // 2, 600 - shown.height // 2))
    corners = np.array([[0, 0], [0, 1200], [1600, 1200], [1600, 0]]) + rng.uniform(-70, 70, (4, 2))
    taken = wall.transform(
        wall.size, Image.Transform.QUAD, corners.ravel().tolist(), Image.Resampling.BILINEAR, fillcolor=60
    )
    return Image.open(io.BytesIO(save(taken.filter(ImageFilter.GaussianBlur(1)), "JPEG")))


def half(rng, film):
    width, height = film.size
    boxes = (
        (0, 0, width // 2, height),
        (width // 2, 0, width, height),
        (0, 0, width, height * 2 // 5),
        (0, height // 2, width, height),
    )
    return film.crop(boxes[rng.integers(4)])


def side_by_side(film, other):
    pair = Image.new("L", (film.width + other.width + 12, max(film.height, other.height)), 255)
    pair.paste(film)
    pair.paste(other, (film.width + 12, 0))
    return pair


def without_bases(film, mask):
    """`mask` is the film's lungs as a PNG file. The lowest fifth of them is cut off."""
    _, top, _, bottom = Image.open(io.BytesIO(mask)).resize(film.size, Image.Resampling.NEAREST).getbbox()
    return film.crop((0, 0, film.width, bottom - (bottom - top) // 5))


# Each must leave the answer as it was, or raise a doubt.
CHANGES = lettering, watermark, arrows, glare, moire, clahe, tilt, viewer, phone, light_box
