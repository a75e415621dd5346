"""Images that do not belong in a labelled set: faces too poor to use, and strangers filed under a name."""

import cv2
import numpy as np
import pandas as pd

from dfr.curation.copies import Faces
from dfr.curation.findings import VOTERS, Support
from dfr.errors import DfrError
from dfr.faces.decode import Photo
from dfr.matching.chance import IN_PROFILE, pose_pair
from dfr.matching.verdicts import Conditions
from dfr.status import ImageError, Status
from dfr.store.reading import Store

# Qualities, as shares of a clear photo's at the same yaw.
_HOPELESS, _VERY_POOR, _POOR, _DOUBTFUL = 0.45, 0.6, 0.68, 0.8
_STEEP_YAW, _STEEP_PITCH = 45, 20  # degrees from which a good photo's quality and support vary widely too
_WEAK = 0.85  # support from an image's own person, as a share of the person's usual
_STRANGER, _OF_USUAL = 3.1, 0.55  # a stranger's most: in spreads of strangers' scores, and as that share
_LEAST_USUAL = 4.0  # below this the pipeline misses too many of a person's real photos to call any a stranger
_TIPPED = 35  # degrees of pitch from which a face is as hard to know as a profile
_SIDE, _COARSE_RANK, _LEAST_DETAIL = 128, 32, 0.7  # pixels, and grey levels; a sharp photo has about 3
_MOST_MATES, _SIMILAR_YAW = 12, 30
_NO_FINDING = (Status.OK, Status.PENDING, Status.ERASED)
_NO_PHOTO_OF_A_FACE = (Status.NO_FACE, Status.EMPTY_FILE, Status.NOT_AN_IMAGE, Status.DAMAGED_IMAGE)


def is_doubtful(faces: Faces) -> np.ndarray:
    """Which faces show too little to say who another image is, or to be given another name."""
    return _relative_quality(faces) < _DOUBTFUL


def weigh_suspects(
    faces: Faces, support: Support, subject: np.ndarray, copies: np.ndarray, chance: tuple[np.ndarray, ...]
) -> pd.DataFrame:
    """The `evidence` that ties each poor or weakly supported face to its person, indexed by image.

    Neighbour lists only show that its mates are not among its nearest, so it is scored against them.
    `usual` is the support of the person's images at a similar pose, of which there are `similar`. `core` is
    that of the better among them, which other intruders under the name do not lower.
    """
    images = pd.DataFrame({"subject": subject, "copies": copies, "own": support.own})
    images = images.assign(doubtful=is_doubtful(faces))[(subject >= 0) & ~np.isnan(faces.own_score)]
    images = images.reset_index(names="image")
    is_weak = images["own"] < _WEAK * images.groupby("subject")["own"].transform("quantile", 0.6)
    suspects = images[is_weak | images["doubtful"]]
    mates = images[~images["doubtful"]].drop_duplicates(["subject", "copies"])
    mates = mates.sample(frac=1, random_state=0).groupby("subject").head(_MOST_MATES)
    pairs = suspects.merge(mates, on="subject", suffixes=("", "_mate")).query("copies != copies_mate")
    # Among a person's very many images, an unusual one's likest mate may be only in its neighbour list.
    nearest = suspects.assign(image_mate=support.own_image[suspects["image"]]).query("image_mate >= 0")
    pairs = pd.concat([pairs, nearest])[["image", "image_mate"]].drop_duplicates().sort_values("image")
    first, second = pairs.to_numpy(int).T
    centre, spread = (each[pose_pair(faces.yaw[first], faces.yaw[second])] for each in chance)
    turn = np.nan_to_num(np.abs(faces.yaw))
    pairs = pairs.assign(
        evidence=(faces.scores(first, second) - centre) / spread,
        usual=np.where(np.abs(turn[first] - turn[second]) <= _SIMILAR_YAW, support.own[second], np.nan),
    ).sort_values("evidence", ascending=False)
    found = pairs.groupby("image").agg(
        usual=("usual", "median"), similar=("usual", "count"), other_image=("image_mate", "first")
    )
    found["core"] = pairs.groupby("image")["usual"].quantile(0.75)
    return found.assign(evidence=pairs.groupby("image").head(VOTERS).groupby("image")["evidence"].mean())


def find_unusable(faces: Faces, suspects: pd.DataFrame) -> pd.DataFrame:
    """Files without a face, then poor faces, the worst first.

    A poor face that still matches its person as well as their other photos do is not `clear`.
    """
    table, relative = faces.table, _relative_quality(faces)
    usual = suspects["usual"].where(suspects["usual"] >= _LEAST_USUAL)
    share = (suspects["evidence"] / usual).reindex(table.index).to_numpy()
    is_steep = (np.abs(faces.yaw) > _STEEP_YAW) | (
        np.abs(faces.store.read("pitch", faces.rows)) > _STEEP_PITCH
    )
    is_poor = (relative < _VERY_POOR) | (share < _WEAK) | ((relative < _POOR) & np.isnan(share))
    is_poor = (is_poor & ~is_steep) | (relative < _HOPELESS)
    failed = ~table["status"].isin(_NO_FINDING)
    # A sharp photo that the alignment fails on is mostly a steep pose, which a training set may want.
    is_hopeless = table["status"].isin(_NO_PHOTO_OF_A_FACE)
    for image in table.index[table["status"] == Status.ALIGNMENT_FAILED]:
        is_hopeless[image] = _detail(faces.store, faces.rows[image]) < _LEAST_DETAIL
    causes = {code.value: code.name.lower().replace("_", " ") for code in Status} | {Status.OK: "low quality"}
    table = table.assign(
        cause=table["status"].map(causes),
        quality=table["quality"].astype(float).round(2),
        clear=np.where(failed, is_hopeless, is_poor),
    )[failed | (relative < _DOUBTFUL)]
    table = table.sort_values("quality", na_position="first", kind="stable", ignore_index=True)
    return table[["subject", "cause", "quality", "clear", "path", "image"]]


def find_strangers(faces: Faces, suspects: pd.DataFrame) -> pd.DataFrame:
    """Good faces that are no more like their person than strangers are, while that person's others agree."""
    found = suspects[~is_doubtful(faces)[suspects.index]]
    found = found[found["evidence"] < np.fmin(_STRANGER, _OF_USUAL * found["usual"])]
    # Every pipeline misses many a real profile, and the only face at its pose scores low whoever it shows.
    pitch = faces.store.read("pitch", faces.rows)[found.index]
    is_steep = (np.abs(faces.yaw[found.index]) > IN_PROFILE) | (np.abs(pitch) > _TIPPED)
    clear = (found["similar"] >= 2) & (found["core"] >= _LEAST_USUAL) & ~is_steep
    return found.assign(clear=clear).sort_values(["clear", "evidence"], ascending=[False, True]).reset_index()


def _detail(store: Store, row: int) -> float:
    """What a coarse approximation misses of a whole photo, in grey levels. NaN if it cannot be read.

    Blur, darkness and large pixels all leave a matrix of low rank, although the last have sharp edges.
    """
    try:
        photo = Photo(store.photo(row))
        grey = cv2.cvtColor(photo.pixels(min(photo.size) / _SIDE), cv2.COLOR_RGB2GRAY).astype(np.float32)
    except DfrError, ImageError:
        return np.nan
    small = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    return float(np.linalg.norm(np.linalg.svdvals(small)[_COARSE_RANK:]) / _SIDE)


def _relative_quality(faces: Faces) -> np.ndarray:
    return Conditions(faces.yaw, faces.table["quality"].to_numpy()).relative_quality
