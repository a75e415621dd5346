"""The public photos on which the shipped models are fitted."""

from pathlib import Path

import numpy as np
import pandas as pd

from dfr.datasets.pair_lists import read_cfp_pairs, read_lfw_pairs

ROTATIONS = 3


def public_photos(data: Path) -> pd.DataFrame:
    """One row per photo: `file`, `name` (as pairs lists have it), `dataset`, `person` and `fold`.

    `fold` is the person's LFW or CFP fold (0 outside View 2), or Pointing'04's subject number.
    `view1` marks LFW's View 1, `profile` CFP's profiles; `series`, `pan` and `tilt` are Pointing'04's.
    """
    photos = pd.concat(
        [_lfw(data / "lfw"), _cfp(data / "cfp"), _pointing(data / "pointing04")], ignore_index=True
    )
    return photos.assign(view1=photos.view1.eq(True), profile=photos.profile.eq(True))


def held_out(photos: pd.DataFrame, rotation: int | None) -> np.ndarray:
    """The photos whose people are left out of rotation 0, 1 or 2. The shipped models (None) leave none."""
    return ((photos.fold > 0) & ((photos.fold - 1) % ROTATIONS == rotation)).to_numpy()


def _listed(pairs: pd.DataFrame, folder: Path, dataset: str) -> pd.DataFrame:
    names = pd.concat(
        [pairs[[side, "fold"]].set_axis(["name", "fold"], axis=1) for side in ("reference", "probe")]
    )
    photos = pd.DataFrame({"file": sorted(folder.rglob("*.jpg")), "dataset": dataset})
    photos["name"] = [file.relative_to(folder).as_posix() for file in photos.file]
    folds = names.groupby(names.name.str.split("/").str[0]).fold.first()
    photos["person"] = photos.name.str.split("/").str[0]
    return photos.assign(fold=photos.person.map(folds).fillna(0).astype(int))


def _lfw(root: Path) -> pd.DataFrame:
    photos = _listed(read_lfw_pairs(root / "pairs.txt"), root / "lfw-deepfunneled", "lfw")
    view1 = read_lfw_pairs(root / "pairsDevTrain.txt")
    return photos.assign(view1=photos.name.isin([*view1.reference, *view1.probe]))


def _cfp(root: Path) -> pd.DataFrame:
    photos = _listed(read_cfp_pairs(root / "Protocol", "FP"), root / "Data" / "Images", "cfp")
    return photos.assign(profile=photos.name.str.contains("profile"))


def _pointing(root: Path) -> pd.DataFrame:
    photos = pd.DataFrame({"file": sorted(root.glob("Person*/*.jpg")), "dataset": "pointing04"})
    photos["name"] = [file.name for file in photos.file]
    fields = photos.name.str.extract(
        r"(?P<fold>\d\d)(?P<series>\d)\d\d(?P<tilt>[+-]\d+)(?P<pan>[+-]\d+)"
    ).astype(int)
    return photos.join(fields).assign(person="pointing" + fields.fold.astype(str))
