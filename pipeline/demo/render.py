"""Draw a demo scene as a JPEG."""

import io

from PIL import Image, ImageDraw

from .scenes import COLOURS, Scene

SUPERSAMPLING = 3


def render_scene(scene: Scene) -> bytes:
    size = (scene.width * SUPERSAMPLING, scene.height * SUPERSAMPLING)
    canvas = Image.new("RGB", size, (scene.background,) * 3)
    draw = ImageDraw.Draw(canvas)
    for figure in scene.figures:
        left, top = figure.x * SUPERSAMPLING, figure.y * SUPERSAMPLING
        reach = figure.size * SUPERSAMPLING - 1  # Pillow includes the far edge.
        right, bottom = left + reach, top + reach
        fill = COLOURS[figure.colour]
        if figure.shape == "circle":
            draw.ellipse((left, top, right, bottom), fill)
        elif figure.shape == "square":
            draw.rectangle((left, top, right, bottom), fill)
        else:
            draw.polygon([(left, bottom), (right, bottom), ((left + right) / 2, top)], fill)
    encoded = io.BytesIO()
    canvas.reduce(SUPERSAMPLING).save(encoded, "JPEG", quality=92, subsampling=0)
    return encoded.getvalue()
