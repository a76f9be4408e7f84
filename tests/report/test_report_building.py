import base64
import csv
import io
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageColor
from report_kit import AS_TRAINED, copy_results, report_on
from workspaces import read_json, read_lines

from model.explain import Explanation, MergeMaps, explain
from pipeline.shards.mix import Mix
from stages.common.errors import UsageError
from stages.reporting import charts, drawing, gallery, thumbnails
from stages.reporting.build import build_report
from stages.reporting.maps import Case
from stages.reporting.results import read_results
from stages.scoring import explaining

CHARTS = {"accuracy", "rho", "attention-histogram", "attention-by-box-ratio"}
TRAINING = {"training-accuracy", "training-loss"}
MAPS = {"attention-maps", "merged-tokens", "text-weights", "two-phrases"}


@pytest.fixture
def folder(trained, tmp_path):
    return copy_results(trained, tmp_path)


@pytest.fixture
def lines(trained):
    return read_lines(trained / "results/predictions/demo-test.jsonl")


def figures(page):
    saved = {path.stem for path in (page.parent / "figures").iterdir()}
    assert saved == set(re.findall(r'<figure id="(.*?)"', page.read_text("utf-8")))
    assert saved >= TRAINING
    return saved - TRAINING


def test_the_report_has_every_figure_and_the_same_bytes_each_time(folder):
    record = folder / "results/model/training.json"
    training = read_json(record)
    training["settings"]["train"]["epochs"] = 30  # as if train.max_steps had cut the run short
    record.write_text(json.dumps(training))
    page = build_report(folder, Mix(folder / "data/shards"), AS_TRAINED)
    first = page.read_bytes()
    assert f"for {training['epochs']} epoch(s)".encode() in first
    assert figures(page) == CHARTS | MAPS
    assert not re.findall(rb'(?:src|href)="(?!data:|#)|url\(|@import', first)
    for split, scores in read_json(folder / "results/metrics.json").items():
        with (folder / f"results/plots/accuracy/{split}.csv").open() as file:
            rows = [
                {key: float(cell) for key, cell in row.items() if cell}
                for row in csv.DictReader(file)
            ]
        wanted = [scores[f"acc{threshold}"] for threshold in (50, 60, 70, 80, 90)]
        assert [row["accuracy"] for row in rows] == pytest.approx(wanted)
        assert all(row.get("low", 0) <= row["accuracy"] <= row.get("high", 100) for row in rows)
    assert build_report(folder, Mix(folder / "data/shards"), AS_TRAINED).read_bytes() == first


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
def test_a_wholly_excluded_split_beside_one_expression(folder, lines):
    page = report_on(folder, {"demo-val": [], "demo-test": lines[:1]}, excluded=7)
    assert figures(page) == CHARTS | MAPS - {"two-phrases"}
    text = page.read_text("utf-8")
    assert "7 excluded" in text and not re.search(
        r"[\s>](nan|None)[\s<]", text.replace("None is", "")
    )


@pytest.mark.parametrize("splits", [{}, {"demo-val": []}])
def test_with_nothing_scored_the_maps_show_training_pictures(folder, splits):
    page = report_on(folder, splits)
    assert figures(page) == MAPS
    assert "these examples are training pictures" in page.read_text("utf-8")
    assert {path.name for path in (folder / "results/plots").iterdir()} == CHARTS


@pytest.mark.parametrize(("merges", "more"), [(0, set()), (1, {"merged-tokens"})])
def test_a_model_without_merges_or_weights_has_fewer_figures(
    folder, lines, monkeypatch, merges, more
):
    def plainer(*arguments):
        return [
            replace(
                each,
                attention=each.attention[:1],
                merges=[replace(merge, weights=None) for merge in each.merges[:merges]],
            )
            for each in explain(*arguments)
        ]

    monkeypatch.setattr(explaining, "explain", plainer)
    one_layer = [line | {"attention_in_box": line["attention_in_box"][:1]} for line in lines]
    assert figures(report_on(folder, {"demo-test": one_layer})) == {
        *CHARTS,
        "attention-maps",
        *more,
    }


def test_past_its_limit_the_gallery_is_a_sample_and_says_so(folder, lines, monkeypatch):
    monkeypatch.setattr(gallery, "MOST_PICTURES", 3)
    unsure = [line | {"score": 0, "matches": []} for line in lines]  # or mistakes would be added
    text = report_on(folder, {"demo-test": unsure}).read_text("utf-8")
    data = json.loads(re.search(r'application/json">(.*?)</script>', text)[1])
    shown = {picture["name"] for picture in data["pictures"]}
    assert len(shown) == 3 and "leaves out 5 pictures" in text
    assert len(data["rows"]) == sum(line["file_name"] in shown for line in lines)


def test_many_splits_are_pooled_only_in_the_binned_charts(trained):
    two = read_results(trained).splits
    four = [*two, *(replace(split, name=f"{split.name}2") for split in two)]
    points = {chart.name: chart.points for chart in charts.charts(four)}
    assert [len(each) for each in points.values()] == [4, 4, 1, 1]
    pooled = points["attention-by-box-ratio"]["all-splits"]
    assert sum(each.expressions for each in pooled) == sum(len(split.lines) for split in four)


def test_predictions_that_do_not_match_the_scores_leave_no_report(folder):
    path = folder / "results/predictions/demo-val.jsonl"
    path.write_text(path.read_text().partition("\n")[2])
    with pytest.raises(UsageError, match=r"demo-val\.jsonl does not match"):
        build_report(folder, Mix(folder / "data/shards"), AS_TRAINED)
    assert not (folder / "results/report").exists()


def test_maps_and_boxes_land_on_their_part_of_the_picture():
    top_right = np.array([[0.0, 0, 1], [0, 0, 0]])
    tokens, patches = np.array([[0, 1, 2], [3, 3, 4]]), np.array([[1, 1, 1], [2, 2, 1]])
    merge = MergeMaps(7, tokens, patches, top_right[::-1], 6, 5)
    found = Explanation("a", (400, 0, 600, 200), top_right[None], [merge])
    case = Case(Image.new("RGB", (600, 400), (90, 0, 0)), found, [0, 200, 100, 300])
    (plain, attention), (_, merged) = case.attention_panels(), case.token_panels()
    _, weights = case.weight_panels()

    def brightest(panel):
        middles = np.asarray(panel.picture.convert("L"))[50::80, 50::80]
        return np.argwhere(middles == middles.max()).tolist()

    assert (brightest(attention), brightest(weights)) == ([[0, 2]], [[1, 2]])
    assert brightest(merged) == [[1, 0], [1, 1]]
    # The true box ends at x = 40 and the predicted one starts at 160. Outlines lie outside.
    assert {plain.picture.getpixel((39, 100)), plain.picture.getpixel((160, 40))} == {(90, 0, 0)}
    solid = {plain.picture.getpixel((41, y)) for y in range(85, 115)}
    dashed = {plain.picture.getpixel((157, y)) for y in range(10, 70)}
    assert solid == {ImageColor.getrgb(drawing.TRUE)}
    assert dashed == {ImageColor.getrgb(drawing.PREDICTED), (90, 0, 0)}


def test_a_close_up_holds_a_thin_box_that_its_thumbnail_cannot_show():
    picture, jpeg = Image.new("RGB", (1000, 500), "white"), io.BytesIO()
    picture.paste("black", (600, 10, 640, 14))
    picture.save(jpeg, "JPEG")
    size, box = (2000, 1000), [1200, 20, 1280, 28]  # the shards hold it at half its size
    assert thumbnails.needs_close_up(box, size, 320)
    assert not thumbnails.needs_close_up([0, 0, 99, 99], size, 320)
    [(region, url)] = thumbnails.close_ups(jpeg.getvalue(), size, [box])
    assert region == [1136, 0, 1344, 92]
    crop = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("L")
    assert crop.point(lambda level: level < 128).getbbox() == (32, 10, 72, 14)


def test_own_data_with_older_predictions_and_no_curves(folder, lines):
    manifest = read_json(path := folder / "data/shards/manifest.json")
    manifest["source"] |= {"source": "custom", "datasets": ["custom"]}
    path.write_text(json.dumps(manifest))
    shutil.rmtree(folder / "results/curves")
    newer = {"score", "matches", "file_name", "category"}
    older = [{key: line[key] for key in line.keys() - newer} for line in lines]
    text = report_on(folder, {"demo-test": older}).read_text("utf-8")
    assert "have no scores to rank" in text and lines[0]["file_name"] in text
    assert 'id="finding-few-pictures"' in text
    assert not re.search('departure|id="(papers|training)"', text)


def test_a_split_of_absences_alone(folder, lines):
    absent = dict.fromkeys(("true_xyxy", "iou", "box_ratio", "attention_in_box", "merges_in_box"))
    page = report_on(folder, {"demo-test": [line | absent | {"true_boxes": []} for line in lines]})
    assert figures(page) == MAPS and "Absent, with none" in page.read_text("utf-8")


def test_a_label_keeps_its_characters_and_a_long_one_is_cut_to_fit():
    assert drawing.wrap("$x^$ <b>\n\\frac", 14, 500) == ["$x^$ <b> \\frac"]
    for text in ("word " * 400, "w" * 2000):
        lines = drawing.wrap(text, 14, 200, most_lines=3)
        assert len(lines) == 3 and lines[-1].endswith("…")
        assert all(150 < drawing.font(14).getlength(line) <= 200 for line in lines[:-1])


def test_a_split_that_the_encoder_may_have_seen_is_marked(folder):
    metrics = read_json(folder / "results/metrics.json")
    metrics["demo-test"]["encoder_saw"] = "Visual Genome"
    (folder / "results/metrics.json").write_text(json.dumps(metrics))
    page = build_report(folder, Mix(folder / "data/shards"), AS_TRAINED).read_text("utf-8")
    assert "<th>demo-test*" in page and "demo-val*" not in page
    assert "was trained on Visual Genome" in page


def test_no_advice_rests_on_the_test_split_or_on_a_phrase_that_was_cut(folder, lines):
    wrong = [line | {"bbox_xyxy": [0, 0, 1, 1], "iou": 0.0, "score": 0.99} for line in lines]
    right = [line | {"bbox_xyxy": line["true_xyxy"], "iou": 1.0, "matches": []} for line in lines]

    def advice(val, test):
        page = report_on(folder, {"demo-val": val, "demo-test": test})
        findings = (
            page.read_text("utf-8").split('<section id="findings">')[1].split("</section>")[0]
        )
        return findings, (page.parent / "mistakes.csv").read_text("utf-8").count("\n")

    assert advice(right, wrong) == advice(right, right)
    findings, rows = advice([line | {"truncated": True} for line in wrong], right)
    assert "does not read the end" in findings and rows == 1
