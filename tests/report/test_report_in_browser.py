"""The page in headless Chromium, opened as a file, with 10,000 predictions and awkward phrases."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from browser import needs_browser, visit
from report_kit import copy_results, report_on
from workspaces import read_lines

from pipeline.shards.stream import open_samples
from stages.scoring.lines import answered, truth_lines

PHRASES = [
    '</script><script>document.title = "ran"</script><!--',
    '"><b class="injected">&amp; {{ 7 * 7 }}</b>',
    "$x^$ \\frac{ 100%",
    "le café 🐶 " + "w" * 300,
    "the red circle",
]
IOUS = (0.0, 0.5, 0.50001, 0.9, 0.25, 0.75, 1.0)
BOXES = {"small": [0, 0, 20, 20], "medium": [0, 0, 200, 200], "large": [0, 0, 300, 300]}

pytestmark = needs_browser


@pytest.fixture(scope="module")
def lines(trained):
    made = []
    for split, count in (("demo-val", 4000), ("demo-test", 6000)):
        real = read_lines(trained / f"results/predictions/{split}.jsonl")
        for n in range(count):
            size = list(BOXES)[n % 3]
            text = f"{PHRASES[n % 5]} #{len(made)}"
            own = {"text": text, "iou": IOUS[n % 7], "true_xyxy": BOXES[size]}
            own |= {"untrained_iou": float(n % 4 == 0), "category": "a&b=c?#" if n % 9 else "rare"}
            own |= {"score": 0.1, "matches": []}
            made.append(real[n % len(real)] | own | {"split": split, "size": size})
    absent = dict.fromkeys(("true_xyxy", "iou", "untrained_iou", "box_ratio", "attention_in_box"))
    pair = [[0, 0, 9, 9], [11, 11, 20, 20]]
    for n, odd in enumerate(
        [
            absent | {"true_boxes": [], "size": None},
            {"true_boxes": pair, "matches": [{"bbox_xyxy": pair[0], "score": 0.1}]},
            {"true_xyxy": [9, 9, 12, 10], "bbox_xyxy": [40, 40, 50, 50], "score": 0.8},
        ]
    ):
        made[9997 - 3 * n] |= odd | {"text": f"{'odd' if n < 2 else 'thin'} #{9997 - 3 * n}"}
    return made


@pytest.fixture(scope="module")
def seen(trained, lines, tmp_path_factory):
    folder = copy_results(trained, tmp_path_factory.mktemp("page"))
    _, sample = next(iter(open_samples(folder / "data/shards", "train")))
    doubted = answered(truth_lines(sample)[0] | {"text": "in training"}, [0, 0, 1, 1])
    splits = {"demo-val": lines[:4000], "demo-test": lines[4000:]}
    page = report_on(
        folder,
        splits,
        training=[
            doubted | {"score": 0.99, "matches": [{"bbox_xyxy": [0, 0, 1, 1], "score": 0.99}]}
        ],
    )
    shutil.rmtree(page.parent / "figures")  # the page must need no other file
    visitor = Path(shutil.copy(Path(__file__).with_name("visit.html"), folder))
    return visit(visitor.as_uri(), folder / "profile")


def is_right(line):
    return line["iou"] > 0.5 if line["true_xyxy"] else not line["matches"]


def line_of(card, lines):
    return lines[int(card["phrase"].rpartition("#")[2])]


def test_the_page_shows_its_scores_and_figures_and_fits_a_phone(seen, lines):
    name, acc50, interval, untrained, *_, pictures, expressions = seen["scores"][0]
    wanted = 100 * np.mean([line["iou"] > 0.5 for line in lines[:4000]])
    low, high = map(float, interval.split("–"))
    assert (name, pictures, expressions, acc50) == ("demo-val", "6", "4,000", f"{wanted:.1f}")
    assert low <= float(acc50) <= high
    assert untrained == "25.0"
    assert len(seen["figures"]) == 10 and min(seen["figures"]) > 0
    assert not seen["too_wide"]
    assert seen["headline_on_screen"] and seen["score_on_screen"] and seen["pager_on_screen"]


def test_only_one_page_of_predictions_is_in_the_document(seen):
    assert seen["first"]["count"].startswith("1–40 of 10,000") and seen["elements"] < 1000
    assert seen["second"]["count"].startswith("41–80 of 10,000")
    phrases = {card["phrase"] for page in ("first", "second") for card in seen[page]["cards"]}
    assert len(phrases) == 80 and seen["back"] == seen["first"]


@pytest.mark.parametrize(
    ("view", "wanted"),
    [
        ("right", is_right),
        (
            "narrowed",
            lambda n: not is_right(n) and (n["split"], n["size"]) == ("demo-val", "large"),
        ),
        ("searched", lambda n: "café" in n["text"]),
        ("word", lambda n: "café" in n["text"]),
        ("category", lambda n: n["category"] != "rare"),
        ("markup", lambda n: "</script>" in n["text"]),
    ],
)
def test_filters_find_exactly_their_predictions(seen, lines, view, wanted):
    assert f" of {sum(map(wanted, lines)):,};" in seen[view]["count"]
    assert [wanted(line_of(card, lines)) for card in seen[view]["cards"]] == [True] * 40


def test_a_search_is_no_pattern_and_the_best_can_come_first(seen, lines):
    assert seen["nothing"] == {"count": "No prediction matches.", "cards": []}
    assert {line_of(card, lines)["iou"] for card in seen["best"]["cards"]} == {1.0}


def test_filters_and_the_page_survive_a_link_and_a_reload(seen):
    assert seen["before_reload"]["count"].startswith("41–80 of ")
    assert seen["after_reload"] == seen["before_reload"]


def test_cards_of_absences_several_boxes_and_likely_mistakes(seen):
    [absent], [several] = seen["absent"]["cards"], seen["several"]["cards"]
    assert absent["facts"].startswith("right, absent")
    assert (absent["truths"], absent["predicted"]) == (0, [])
    assert several["truths"] == 2 and "1 of 2 boxes found" in several["facts"]
    listed = [card["phrase"] for card in seen["mistakes"]["cards"]]
    assert listed == seen["doubted"] == ["in training"]  # and none of the test split


def test_back_undoes_one_step_and_the_keyboard_keeps_its_place(seen):
    assert seen["focus_on_a_card"] and seen["closed_by_back"]
    assert (
        seen["after_closing"] == seen["undone"] == seen["right"] != seen["cleared"] == seen["first"]
    )


def test_an_enlarged_card_shows_a_box_of_one_pixel(seen):
    assert seen["enlarged"]["open"] and seen["closed"] and seen["enlarged"]["height"] > 8
    assert seen["enlarged"]["outlines"] == ["solid", "dashed"]


def test_phrases_stay_text_and_each_card_shows_its_own_box(seen, lines):
    cards = seen["first"]["cards"] + seen["second"]["cards"]
    assert {card["phrase"].rpartition(" #")[0] for card in cards} == set(PHRASES)
    assert (seen["scripts"], seen["injected"]) == (2, 0)
    for card in cards:
        line = line_of(card, lines)
        relative = np.array(line["bbox_xyxy"]) / (line["image_size"] * 2)
        assert card["predicted"] == [pytest.approx(relative, abs=0.01)]
        assert card["facts"].endswith(f"{line['split']}, {line['size']}, {line['file_name']}")
