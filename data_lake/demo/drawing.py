"""Product images: an outline for the kind, filled with a colour."""

import numpy as np
from PIL import Image, ImageDraw

_SIDE = 128

COLOURS = {
    "red": (200, 40, 40),
    "blue": (40, 80, 200),
    "green": (40, 150, 70),
    "yellow": (235, 200, 40),
    "purple": (130, 60, 170),
    "black": (30, 30, 30),
}
# Corners, as x and y on a 10 × 10 grid.
OUTLINES = {
    "mug": "2,2 7,2 7,3 9,3 9,6 7,6 7,8 2,8",
    "lamp": "3,1 7,1 9,5 5.5,5 5.5,8 7,9 3,9 4.5,8 4.5,5 1,5",
    "shirt": "3,1 5,2 7,1 10,3 8,5 7,4 7,9 3,9 3,4 2,5 0,3",
    "boot": "2,1 5,1 5,6 9,7 9,9 2,9",
    "tent": "5,1 10,9 6,9 5,6 4,9 0,9",
    "bottle": "4,0 6,0 6,3 7,4 7,10 3,10 3,4 4,3",
    "kite": "5,0 8,3 5,10 2,3",
    "chair": "2,0 3,0 3,5 8,5 8,10 7,10 7,6 3,6 3,10 2,10",
    "tag": "1,5 4,2 9,2 9,8 4,8",
    "jar": "3,1 7,1 7,2.5 8,3 8,9 2,9 2,3 3,2.5",
    "parasol": "5,0 10,4 5.3,4 5.3,10 4.7,10 4.7,4 0,4",
    "scarf": "2,1 8,1 8,10 6,10 6,3 4,3 4,7 2,7",
    "star": "5,0 6.2,3.6 10,3.6 7,6 8,10 5,7.5 2,10 3,6 0,3.6 3.8,3.6",
}


def draw_product(kind: str, colour: str, random: np.random.Generator) -> Image.Image:
    corners = np.array([corner.split(",") for corner in OUTLINES[kind].split()], float)
    placed = (corners - 5) * _SIDE / random.uniform(11, 14, 2) + _SIDE / 2 + random.normal(0, 3, 2)
    shade = np.clip(COLOURS[colour] + random.integers(-15, 16, 3), 0, 255)
    image = Image.new("RGB", (_SIDE, _SIDE), "white")
    ImageDraw.Draw(image).polygon(placed.flatten().tolist(), fill=tuple(shade.tolist()))
    return image
