"""`--out` replaces our own drawings, and no other file."""

import pytest
from PIL import Image

from stages.common.errors import UsageError
from stages.tools.output_pictures import SUFFIXES, check_output, save_output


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
