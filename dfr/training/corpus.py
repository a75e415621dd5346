"""The public photos on which the shipped models are fitted."""

import re
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import pandas as pd

from dfr.datasets.pair_lists import read_cfp_pairs, read_lfw_pairs

ROTATIONS = 3
_MISSPELT = 0.9  # the share of letters that two spellings of one name have in common


def public_photos(data: Path) -> pd.DataFrame:
    """One row per photo: `file`, `name` (as pairs lists have it), `dataset`, `person` and `fold`.

    `fold` is the photo's LFW or CFP fold (0 outside View 2), or Pointing'04's subject number. Someone who is
    in both LFW and CFP is one `person`, whose photos are all marked `shared`. `view1` marks LFW's View 1,
    `profile` CFP's profiles; `series`, `pan` and `tilt` are Pointing'04's.
    """
    lfw, cfp = _lfw(data / "lfw"), _cfp(data / "cfp")
    listed = (data / "cfp" / "Data" / "list_name.txt").read_text(encoding="utf-8").splitlines()
    names = {number: listed[int(number) - 1] for number in cfp.person.unique()}
    numbers = same_people(names, list(lfw.person.unique()))
    photos = pd.concat(
        [lfw.assign(person=lfw.person.replace(numbers)), cfp, _pointing(data / "pointing04")],
        ignore_index=True,
    )
    return photos.assign(
        view1=photos.view1.eq(True),
        profile=photos.profile.eq(True),
        shared=photos.person.isin(numbers.values()),
    )


def scored_in(photos: pd.DataFrame, rotation: int | None) -> np.ndarray:
    """The photos that rotation 0, 1 or 2 scores: whole folds, so that both photos of every pair are there."""
    return ((photos.fold > 0) & ((photos.fold - 1) % ROTATIONS == rotation)).to_numpy()


def held_out(photos: pd.DataFrame, rotation: int | None) -> np.ndarray:
    """The photos that a rotation must not learn from: all those, in any dataset, of the people it scores.

    Someone in both LFW and CFP may be held out of two rotations. The shipped models (None) leave out no one.
    """
    return photos.person.isin(photos.person[scored_in(photos, rotation)]).to_numpy()


def same_people(people: dict[str, str], other_names: list[str]) -> dict[str, str]:
    """Map those of `other_names` that name one of `people` to that person's key.

    Without an exact match, a misspelling counts, and so does a name with more or fewer parts.
    """
    spelled = {" ".join(_parts(name)): name for name in other_names}
    same: dict[str, str] = {}
    for key, name in people.items():
        parts = _parts(name)
        if (plain := " ".join(parts)) in spelled:
            matches = [plain]
        else:
            matches = get_close_matches(plain, spelled, 1, _MISSPELT)
            matches += [other for other in spelled if _one_extends_the_other(set(parts), set(other.split()))]
        same |= {spelled[match]: key for match in matches}
    return same


def _parts(name: str) -> list[str]:
    return re.findall("[a-z0-9]+", name.lower())


def _one_extends_the_other(first: set[str], second: set[str]) -> bool:
    return len(first & second) >= 2 and (first <= second or second <= first)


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
