"""Draw a demo scene as a JPEG."""

import io

from PIL import Image, ImageDraw

from .scenes import COLOURS, Scene

SUPERSAMPLING = 3
RING_WIDTH = 0.13  # of the ring
STRIPE_PITCH = 1 / 16  # of the picture


def render_scene(scene: Scene) -> bytes:
    size = (scene.width * SUPERSAMPLING, scene.height * SUPERSAMPLING)
    canvas = Image.new("RGB", size, (scene.background,) * 3)
    draw = ImageDraw.Draw(canvas)
    for figure in scene.figures:
        left, top = figure.x * SUPERSAMPLING, figure.y * SUPERSAMPLING
        reach = figure.size * SUPERSAMPLING - 1  # Pillow includes the far edge.
        right, bottom = left + reach, top + reach
        fill = COLOURS[figure.colour]
        if figure.shape == "square":
            draw.rectangle((left, top, right, bottom), fill)
        elif figure.shape == "ring":
            draw.ellipse((left, top, right, bottom), outline=fill, width=round(reach * RING_WIDTH))
        else:
            _draw_stripes(draw, left, top, reach, fill, round(max(size) * STRIPE_PITCH))
    encoded = io.BytesIO()
    canvas.reduce(SUPERSAMPLING).save(encoded, "JPEG", quality=92, subsampling=0)
    return encoded.getvalue()


def _draw_stripes(
    draw: ImageDraw.ImageDraw, left: int, top: int, reach: int, fill: tuple[int, ...], pitch: int
) -> None:
    """Level bars from the box's top edge to its bottom one."""
    thickness, gaps = pitch // 2, max(2, round(reach / pitch))
    for bar in range(gaps + 1):
        y = top + (reach - thickness) * bar / gaps
        draw.rectangle((left, y, left + reach, y + thickness), fill)
