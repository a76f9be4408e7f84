import numpy as np
import pytest

from stages.reporting import statistics
from stages.scoring.explaining import choose_examples, choose_pair

SMALL, LARGE = [0, 0, 10, 10], [20, 20, 400, 400]


def line(image_id=0, iou=1.0, box=SMALL, **more):
    return {"image_id": image_id, "iou": iou, "true_xyxy": box, **more}


def test_an_interval_is_the_binomials_and_no_narrower_for_repeats_on_a_picture():
    lines = [line(n, 0.75 if n < 280 else 0.5) for n in range(400)]
    found = statistics.intervals(lines)
    half = 100 * 1.96 * (0.7 * 0.3 / 400) ** 0.5
    assert found["acc50"] == pytest.approx((70 - half, 70 + half), abs=0.4)
    assert found["miou"] == pytest.approx((67.5 - half / 4, 67.5 + half / 4), abs=0.1)
    assert "acc80" not in found and found["acc_small"] == found["acc50"]
    assert statistics.intervals(lines * 7)["acc50"] == pytest.approx(found["acc50"])


def test_intervals_match_a_plain_loop_over_uneven_pictures():
    rng = np.random.default_rng(1)
    pictures = [
        [
            line(n, rng.random() * skill, LARGE if rng.random() < 0.4 else SMALL)
            for _ in range(1 + n % 6)
        ]
        for n, skill in enumerate(rng.random(60) ** 0.3)
    ]
    scores = []
    for _ in range(2000):
        drawn = [each for n in rng.integers(60, size=60) for each in pictures[n]]
        large = [each["iou"] > 0.5 for each in drawn if each["true_xyxy"] == LARGE]
        scores.append([sum(e["iou"] > 0.6 for e in drawn) / len(drawn), sum(large) / len(large)])
    found = statistics.intervals([each for picture in pictures for each in picture])
    wanted = 100 * np.percentile(scores, [2.5, 97.5], axis=0).T
    assert np.array([found["acc60"], found["acc_large"]]) == pytest.approx(wanted, abs=1.2)


def test_a_score_that_is_alike_on_every_picture_has_no_interval():
    assert statistics.intervals([]) == statistics.intervals([line(), line(iou=0)]) == {}
    found = statistics.intervals([line(0), line(1, iou=0), line(2, box=LARGE)])
    assert "acc_small" in found and not {"acc_medium", "acc_large"} & set(found)


def test_rho_is_by_rank_with_ties_shared():
    layers = [[0.1, 0.2, 0.3, 0.9], [0.9, 0.3, 0.2, 0.1], [0.2, 0.1, 0.3, 0.4], [0.5] * 4]
    ious = [0.0, 0.0, 0.4, 0.5]  # ranks 1.5, 1.5, 3, 4
    lines = [line(iou=iou, attention_in_box=own) for iou, *own in zip(ious, *layers, strict=True)]
    tied = 4.5 / (5 * 4.5) ** 0.5
    assert statistics.rho_by_layer(lines) == pytest.approx([tied, -tied, tied, np.nan], nan_ok=True)


def test_the_histogram_and_the_ratio_curve_read_the_last_layer():
    cases = [(0.11, 0.0), (0.13, 0.52), (0.9, 0.53), (1.0, 1.000001)]
    lines = [line(box_ratio=ratio, attention_in_box=[0.3, last]) for ratio, last in cases]
    shares = statistics.attention_histogram(lines)
    assert {n: share for n, share in enumerate(shares) if share} == {0: 25, 10: 50, 19: 25}
    wanted = np.array([(0.12, 0.26, 2), (0.95, 0.765, 2)])
    assert np.array(statistics.attention_by_ratio(lines)) == pytest.approx(wanted)


def test_examples_are_right_and_wrong_on_different_pictures():
    lines = [line(n // 2, iou=float(n < 20)) for n in range(30)]
    assert [each["image_id"] for each in choose_examples(lines)] == [0, 1, 2, 10]
    assert [each["image_id"] for each in choose_examples(lines[20:])] == [10, 11, 12, 13]


def test_the_pair_prefers_two_objects_that_were_both_found():
    one_object = [line(0, text="a"), line(0, text="b")]
    missed = [line(1, text="a"), line(1, 0.0, LARGE, text="b")]
    found = [line(2, text="a"), line(2, box=LARGE, text="b")]
    assert choose_pair(one_object + missed + found) == tuple(found)
    assert choose_pair(one_object + missed) == tuple(missed)
    assert choose_pair(one_object) == tuple(one_object)
    assert choose_pair([line(0, text="a"), line(1, text="b")]) is None
