"""`--out` replaces our own drawings, and no other file."""

import pytest
from PIL import Image

from model import Match
from model.prediction.calibration import Prediction
from stages.common.errors import UsageError
from stages.tools.output_pictures import SUFFIXES, check_output, save_output
from stages.tools.predictions.pictures import draw_answers


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".JPG"])
def test_a_drawing_is_replaced_and_a_photo_is_not(tmp_path, suffix):
    drawing, photo = tmp_path / "new" / f"boxes{suffix}", tmp_path / f"photo{suffix}"
    save_output(Image.new("RGB", (8, 8)), drawing)
    save_output(Image.new("RGB", (9, 9)), drawing)
    assert Image.open(drawing).size == (9, 9)

    Image.new("RGB", (8, 8), "red").save(photo)
    before = photo.read_bytes()
    with pytest.raises(UsageError, match="did not draw it"):
        save_output(Image.new("RGB", (9, 9)), photo)
    assert photo.read_bytes() == before


def test_an_unreadable_file_and_a_link_are_not_replaced(tmp_path):
    (tmp_path / "cut.jpg").write_bytes(b"half a download")
    (tmp_path / "link.png").symlink_to(tmp_path / "unplugged" / "photo.png")
    for name in ("cut.jpg", "link.png"):
        with pytest.raises(UsageError, match="already exists"):
            check_output(tmp_path / name)


def test_in_a_crowd_the_labels_go_above_the_picture(tmp_path):
    Image.new("RGB", (400, 400), "white").save(tmp_path / "a.png")
    matches = [Match((x, 100, x + 30, 130), 0.9) for x in range(10, 370, 40)]
    drawn = draw_answers(
        tmp_path / "a.png", [Prediction("ships", (0, 0, 9, 9), False, 0.9, matches)], None
    )
    top = drawn.height - 400
    assert top > 0 and drawn.crop((0, top, 400, top + 97)).getcolors() == [
        (400 * 97, (255, 255, 255))
    ]
