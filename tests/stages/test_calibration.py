"""The score's calibration, the thresholds of matches, and the metrics of both."""

import math

import numpy as np
import pytest
import torch
from scipy.special import expit

from model.coverage import Coverage
from model.errors import ModelError
from model.host import HostOutput, Matches
from model.inputs import Frame, patch_boxes
from model.prediction.calibration import Calibration
from model.prediction.evidence import read_findings
from model.prediction.findings import Candidate, Finding
from stages.scoring.lines import answered
from stages.scoring.matching import count_found
from stages.scoring.metrics import area_under_curve, pooled, split_metrics, with_pooled_val
from stages.training.validation.calibration import calibrate as calibrate_pairs

A, B, C = [0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]


def logit(share):
    return math.log(share / (1 - share))


def line(truths, matches=(), score=0.5, box=A):
    truth = {"true_xyxy": truths[0] if truths else None, "image_size": [99, 99]}
    truth |= {} if len(truths) == 1 else {"true_boxes": truths}
    return answered(truth, box) | {"score": score, "matches": [{"bbox_xyxy": m} for m in matches]}


def finding(logits=None, **evidence):
    candidates = logits and list(map(Candidate, (A, B, C), logits))
    return Finding(A, evidence or {"confidence": 0.0}, candidates, None)


def calibrate(lines, findings, derived=()):
    probes = [(line([]) | {"kind": "derived absence"}, each) for each in derived]
    return calibrate_pairs([*zip(lines, findings, strict=True), *probes])


def test_a_finding_by_hand():
    # Two patches, on a canvas with a quarter of padding on each side; the box is the left one's.
    frame = Frame(32, 16, 8, 0, 16, 16)
    stages = torch.tensor([[[0.5, 0.5, 0.5, 1]], [[0.375, 0.5, 0.25, 1]]])
    attention = torch.tensor([[0.4, 0.6], [0.8, 0.2]]).log().view(2, 1, 1, 2)
    xyxy = torch.tensor([[[0.25, 0, 0.5, 1], [0.0, 0, 0, 0], [0.5, 0, 1, 0.5]]])
    matches = Matches(xyxy, torch.tensor([[-1, -math.inf, 2]]))
    coverage = Coverage.unmerged(patch_boxes(frame, 16)[None])
    output = HostOutput(stages, attention, coverage, [], matches=matches, untrained_box=stages[0])
    (found,) = read_findings(output, [frame], [(200, 100)])
    assert (found.bbox_xyxy, found.untrained_xyxy) == ((0, 0, 100, 100), (0, 0, 200, 100))
    assert found.candidates == [((100, 0, 200, 50), 2), ((0, 0, 100, 100), -1)]
    shares = {"attention_in_box": 0.8, "all_attention_in_box": 0.6, "attention_fills_box": 0.8}
    shares |= {"box_share": 0.5, "stage_agreement": 0.5}
    expected = {name: logit(share) for name, share in shares.items()} | {"best_match": 2}
    assert found.evidence == pytest.approx(expected, abs=1e-5)
    assert Calibration().answer(found).score == pytest.approx(0.8)
    assert [match.bbox_xyxy for match in Calibration().answer(found).matches] == [(100, 0, 200, 50)]

    # A saved model's own code may be older than the output's optional fields.
    one_box = HostOutput(stages, attention, coverage, [])
    (plain,) = read_findings(one_box, [frame], [(200, 100)])
    assert (plain.bbox_xyxy, plain.candidates) == (found.bbox_xyxy, None)


def test_without_a_val_split_the_defaults_serve():
    default = calibrate([], [])
    assert default == Calibration.from_record({}) and default.answers == 0
    assert default.answer(
        finding(confidence=logit(0.3), attention_in_box=5)
    ).score == pytest.approx(0.3)
    assert len(default.answer(finding(attention_in_box=-12)).matches) == 1
    assert default.answer(finding([-0.1])).matches == default.answer(finding([])).matches == []
    with pytest.raises(ModelError, match=r"calibration in the model's training\.json is damaged"):
        Calibration.from_record({"calibration": {"bias": "high"}})


def test_the_fit_finds_the_true_chance():
    rng = np.random.default_rng(0)
    evidence = rng.normal(2, 2, (3000, 3))
    chance = 1 / (1 + np.exp(-(0.4 * evidence[:, 0] - 0.8 * evidence[:, 1] + 1.5)))
    lines = [line([A if right else B]) for right in rng.random(3000) < chance]
    findings = [finding(confidence=a, box_share=b, noise=c) for a, b, c in evidence.tolist()]
    fitted = calibrate(lines, findings).model_copy(update={"first_match": None})
    scores = [each.score for each in map(fitted.answer, findings)]
    assert np.abs(scores - chance).mean() < 0.02


@pytest.mark.parametrize("count", [1, 3, 200])
@pytest.mark.parametrize("right", [True, False])
def test_a_one_sided_val_split_keeps_the_ranking_and_some_doubt(count, right):
    findings = [finding(attention_in_box=x) for x in np.linspace(-3, -1, count + 2)[1:-1]]
    fitted = calibrate([line([A if right else B])] * count, findings)
    low, middle, high = (expit(fitted.logit({"attention_in_box": x})) for x in (-3, -2, -1))
    assert 0 < low < middle < high < 1
    doubt = 1 - middle if right else middle
    assert 0.2 / count < doubt < min(0.5, 3 / count)
    assert (fitted.first_match is None) == (count < 20)


def test_the_first_threshold_parts_absent_from_present_and_spares_most_present():
    def threshold(present, derived=(), labelled=()):
        lines = [line([A])] * len(present) + [line([])] * len(labelled)
        findings = [finding([x]) for x in (*present, *labelled)]
        return calibrate(lines, findings, [finding([x]) for x in derived]).first_match

    present = np.arange(100) / 10 - 2
    assert threshold(present + 5, [1.0] * 20) == threshold(present + 5, (), [1.0] * 20) == 2
    assert threshold(present, [-1.65] * 10 + [5.0] * 10) == pytest.approx(-1.625)
    assert np.mean(present > threshold(present, np.arange(100) / 20 - 2.01)) >= 0.9
    assert threshold(present) == pytest.approx(-1.55), "5% are missed where no absence guides it"
    assert threshold(present + 5) == 0


def test_the_further_threshold_finds_second_boxes_and_no_third():
    lines = [line([A, B])] * 20 + [line([A])] * 60
    findings = [finding([3, -1.1, -2.1])] * 20 + [finding([3, -1.6, -3])] * 60
    fitted = calibrate(lines, findings)
    assert fitted.further_matches == -1.25
    assert [match.bbox_xyxy for match in fitted.answer(findings[0]).matches] == [A, B]
    assert calibrate(lines[1:], findings[1:]).further_matches == 0


def test_boxes_pair_off_as_in_grefcoco():
    assert count_found([[0, 0, 10, 5]], [A]) == 1, "0.5 itself counts"
    # IoU is 72.25 / 127.75 = 0.57 and then 68.9 / 131.1 = 0.53; generalised, 0.53 and 0.48.
    assert [count_found([[n, n, n + 10, n + 10]], [A]) for n in (1.5, 1.7)] == [1, 0]
    assert count_found([A, A], [A, B]) == count_found([A], [A, A]) == 1
    # The closest pair goes first, although the other way round both would pair.
    assert count_found([A, [-3, 0, 7, 10]], [A, [3, 0, 13, 10]]) == 1
    assert count_found([], [A]) == count_found([A], []) == 0


def test_metrics_of_scores_and_matches_by_hand():
    lines = [
        line([A], [A], 0.9),
        line([A], [A, B], 0.4),
        line([B], [], 0.4),
        line([A, B], [B, A], 0.8),
        line([A, B, C], [A, B], 0.7),
        line([B, C], [B], 0.75),
        line([], [], 0.1),
        line([], [A], 0.35),
    ]
    found = split_metrics(lines, None)
    wanted = {"expressions": 6, "absences": 2, "several_boxes": 3, "acc50": 66.6667}
    wanted |= {"precision_at_f1": 37.5, "no_target_acc": 50, "target_acc": 83.3333}
    wanted |= {"several_found": 66.6667, "score_mean": 55, "score_auc": round(13.5 / 16, 4)}
    assert wanted.items() <= found.items()
    assert area_under_curve([0.2, 0.9], [True, True]) is None

    plain = split_metrics([line([B], [B], 0.1) | {"untrained_iou": 0.6}] * 2, None)
    assert "target_acc" not in plain
    assert (plain["untrained_acc50"], plain["untrained_acc70"]) == (100, 0)
    scores = with_pooled_val({"a-val": found, "b-val": plain, "a-test": plain})
    assert [each.get("pooled_val_acc50") for each in scores.values()] == [50, 50, None]
    assert pooled(scores, "score_mean") == pytest.approx((8 * 55 + 4 * 10) / 12)
