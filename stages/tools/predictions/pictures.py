"""The picture that `tobvg predict --out` writes."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

from PIL import Image, ImageDraw

from model.explain import explain
from model.prediction.calibration import Prediction
from model.prediction.grounder import Grounder
from model.prediction.pictures import open_picture
from stages.reporting import drawing
from stages.reporting.drawing import Panel, Strip
from stages.reporting.maps import SIDE, Case

COLOURS = ("#ffd60a", "#4cc9f0", "#ff7eb6", "#80ed99", "#ff9f45", "#c8b6ff", "#ffffff")
CROWD = 6  # matches
SMALLEST_SIDE = 320  # a smaller picture is enlarged, so that its labels can be read


def draw_answers(
    source: Path | bytes, predictions: Sequence[Prediction], explainer: Grounder | None
) -> Image.Image:
    """The picture with its labelled boxes or, given the model, a sheet with its maps as well."""
    picture = open_picture(source)
    if explainer is None:
        return _labelled(picture, predictions, max(SMALLEST_SIDE, *picture.size))
    strips = []
    for explanation in explain(explainer, picture, [each.text for each in predictions]):
        case = Case(picture, explanation)
        strips.append(Strip(f"“{explanation.text}”", case.attention_panels()))
        strips += [Strip("", row) for row in (case.token_panels(), case.weight_panels()) if row]
    overview = Panel(_labelled(picture, predictions, 2 * SIDE), "")
    return drawing.sheet([Strip("", [overview]), *strips], SIDE)


def _labelled(picture: Image.Image, predictions: Sequence[Prediction], side: int) -> Image.Image:
    drawn = drawing.fitted(picture, side)
    scales = (drawn.width / picture.width, drawn.height / picture.height) * 2
    size = max(13, min(drawn.size) // 32)
    marks = []
    is_crowded = sum(len(each.matches) for each in predictions) > CROWD
    for prediction, colour in zip(predictions, cycle(COLOURS)):
        stroke = 2 if is_crowded else size // 5 if prediction.matches else 1
        for text, edges in (
            _labels_and_boxes(prediction) if prediction.matches or not is_crowded else ()
        ):
            box = [edge * scale for edge, scale in zip(edges, scales, strict=True)]
            drawing.draw_box(drawn, box, colour, stroke)
            marks.append((text, box, colour))
    if is_crowded:  # labels would hide the objects, so each phrase gets a line above the picture
        return _with_legend(drawn, predictions, size)
    draw, font, height = ImageDraw.Draw(drawn), drawing.font(size), size * 1.4
    taken: list[tuple[float, float, float]] = []
    for text, box, colour in marks:
        label = "".join(drawing.wrap(text, size, drawn.width - 6))
        width = font.getlength(label) + 6
        left, top = max(0, min(box[0], drawn.width - width)), max(0, box[1] - height)
        # Two phrases often find one object, and neither label may hide the other.
        for other_top, other_left, other_right in sorted(taken):
            if abs(top - other_top) < height and left < other_right and other_left < left + width:
                top = other_top + height + 1
        taken.append((top, left, left + width))
        draw.rectangle((left, top, left + width, top + height), colour)
        draw.text((left + 3, top + height / 2), label, "black", font, anchor="lm")
    return drawn


def _with_legend(drawn: Image.Image, predictions: Sequence[Prediction], size: int) -> Image.Image:
    line = round(size * 1.4)
    page = Image.new("RGB", (drawn.width, drawn.height + line * len(predictions)))
    page.paste(drawn, (0, line * len(predictions)))
    for row, (prediction, colour) in enumerate(zip(predictions, cycle(COLOURS))):
        text = "".join(
            drawing.wrap(f"{len(prediction.matches)} × {prediction.text}", size, page.width - 6)
        )
        ImageDraw.Draw(page).text((3, (row + 0.5) * line), text, colour, drawing.font(size), "lm")
    return page


def _labels_and_boxes(prediction: Prediction) -> list[tuple[str, Sequence[float]]]:
    """Each match, of which only the first repeats the phrase; or else the best box."""
    if not prediction.matches:
        return [(f"no match: {prediction.text}", prediction.bbox_xyxy)]
    return [
        (f"{match.score:.2f}" + ("" if number else f" {prediction.text}"), match.bbox_xyxy)
        for number, match in enumerate(prediction.matches)
    ]
