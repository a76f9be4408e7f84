"""The figures of a few phrases with their maps, layer by layer."""

from collections.abc import Callable

from model.prediction.pictures import open_picture
from stages.reporting.drawing import Panel, Strip, sheet
from stages.reporting.figure import Figure
from stages.reporting.maps import SIDE, Case
from stages.scoring.examples import Examples


def map_figures(examples: Examples) -> list[Figure]:
    """Those that this model has: not every model merges tokens, or weighs them by the text."""
    singles, pair = (
        [Case(open_picture(each.jpeg), each.explanation, each.true_xyxy) for each in own]
        for own in (examples.singles, examples.pair)
    )
    figures = [
        _figure(
            "attention-maps",
            "Attention, layer by layer",
            "Where the box's query looks, as in the AttBalance paper's Figure 4. Each panel runs "
            "from no attention (dark blue) to its own highest (yellow).",
            singles,
            Case.attention_panels,
        ),
        _figure(
            "merged-tokens",
            "Merged tokens, layer by layer",
            "As in the ToB paper's Figure 4. A pale, outlined area is a token made of several "
            "patches, which need not touch. Patches that are still their own token are unchanged.",
            singles,
            Case.token_panels,
        ),
        _figure(
            "text-weights",
            "Text-aware weights",
            "As in the ToB paper's Figure 5. Each panel runs from its own lowest weight (dark "
            "blue) to its highest (yellow), and gives that range. A narrow one has little effect.",
            singles,
            Case.weight_panels,
        ),
        _figure(
            "two-phrases",
            "One picture, two phrases",
            "The text-aware weights of the same picture under two phrases, coloured likewise.",
            pair,
            Case.weight_panels,
        ),
    ]
    return [figure for figure in figures if figure]


def _figure(
    name: str, title: str, caption: str, cases: list[Case], panels: Callable[[Case], list[Panel]]
) -> Figure | None:
    strips = [Strip(f"“{case.explanation.text}”", row) for case in cases if (row := panels(case))]
    return Figure(name, title, caption, sheet(strips, SIDE)) if strips else None
