import shutil

import numpy as np
import pandas as pd
import pytest
from matching_support import random_signatures
from PIL import Image, ImageFilter, ImageOps

import dfr
from dfr.matching.scoring import Part, Scoring
from dfr.status import Status
from dfr.store.arrays import write_store

EDITS = {
    "q30": (lambda image: image, 30, "more compressed"),
    "grey": (ImageOps.grayscale, 95, "grey"),
    "cut": (lambda image: ImageOps.crop(image, 13), 95, "cropped"),
    "big": (lambda image: image.resize([side * 3 // 2 for side in image.size]), 95, "enlarged"),
    "small": (lambda image: image.resize([side * 3 // 4 for side in image.size]), 75, "smaller"),
    "flip": (ImageOps.mirror, 95, "mirrored"),
}


@pytest.fixture(scope="module")
def pile(rendered, tmp_path_factory):
    """Each person's first photo has an edited copy, and another photo is also filed under a stray name."""
    folder = tmp_path_factory.mktemp("pile")
    photos = shutil.copytree(rendered.parent, folder / "photos", ignore=shutil.ignore_patterns("*.csv"))
    table = pd.read_csv(rendered)
    originals = table["path"][table["yaw"] == 0].tolist()
    rng = np.random.default_rng(0)
    for path, (name, (edit, quality, _)) in zip(originals, EDITS.items(), strict=True):
        pixels = np.asarray(Image.open(photos / path))
        grain = rng.normal(0, 3, (*pixels.shape[:2], 1))
        Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(photos / path, quality=75)
        edit(Image.open(photos / path)).save((photos / path).with_name(f"{name}.jpg"), quality=quality)
    (photos / "a").mkdir()
    shutil.copy(photos / (stray := table["path"][table["yaw"] != 0].iloc[0]), photos / "a" / "0.jpg")
    dfr.extract(photos, folder / "store")
    return folder, [*originals, stray]


def test_the_original_is_kept_and_no_other_photo_is_a_copy(pile):
    folder, originals = pile
    found = dfr.audit(folder / "store", out=folder / "audit").duplicates
    assert sorted(found["path"][found["keep"]]) == sorted(originals)
    copies = found[~found["keep"]]
    changes = dict(zip(copies["path"].str.extract(r"(\w+)\.jpg")[0], copies["change"], strict=True))
    assert changes == {name: edit[2] for name, edit in EDITS.items()} | {"0": "the same file"}
    assert found["clear"].all()


def test_without_the_photos_only_identical_files_are_dropped(pile, tmp_path):
    folder, _ = pile
    (folder / "photos").rename(folder / "moved")
    try:
        found = dfr.audit(folder / "store", out=tmp_path / "audit")
    finally:
        (folder / "moved").rename(folder / "photos")
    lines = pd.read_csv(tmp_path / "audit" / "decisions.csv")
    assert lines["path"][lines["reason"] == "duplicate"].tolist() == ["a/0.jpg"]
    assert "cannot be read" in repr(found)


def test_a_photo_that_was_not_aligned_is_dropped_only_if_it_has_no_detail(tmp_path):
    sharp = Image.fromarray(np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8))
    photos = {
        "sharp.jpg": sharp,
        "blurred.jpg": sharp.filter(ImageFilter.GaussianBlur(4)),
        "pixelated.jpg": sharp.resize((20, 20)).resize((200, 200), Image.Resampling.NEAREST),
    }
    for name, photo in photos.items():
        photo.save(tmp_path / name, quality=95)
    table = pd.DataFrame({"path": [*photos, "gone.jpg", "fine.jpg"], "subject": "ann"})
    table["status"] = [Status.ALIGNMENT_FAILED] * 4 + [Status.OK]
    scoring = Scoring(parts=(Part(name="face", patches=1, length=8),))
    write_store(
        tmp_path / "store", table, random_signatures(scoring, 5).parts, scoring=scoring, source=tmp_path
    )
    found = dfr.audit(tmp_path / "store", out=tmp_path / "audit").unusable
    assert len(found) == 4 and set(found["path"][found["clear"]]) == {"blurred.jpg", "pixelated.jpg"}
