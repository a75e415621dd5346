"""A store's nearest neighbours to lists of copies, label errors and people filed twice."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dfr.curation.findings import find_label_errors, find_same_people, group_copies, weigh_support
from dfr.jobs.match_plan import block_faces, read_signatures
from dfr.jobs.matching import sample_scores
from dfr.matching.blocks import spans
from dfr.matching.chance import Chance
from dfr.matching.tiles import score_pairs
from dfr.store.matches import Result
from dfr.store.reading import Store
from dfr.words import count

# On a scale from 0 for strangers to 1 for the very same image. Two photos of one person stay below it.
COPY_LIKENESS = 0.8
COPY_DEGREES = 8.0
_TABLE = ("path", "subject", "content_hash", "yaw", "pitch", "roll", "face_size", "sharpness")


@dataclass(frozen=True, repr=False)
class Audit:
    """`image` and `other_image` are rows of the store. `evidence` is in spreads of the non-mated scores."""

    duplicates: pd.DataFrame
    label_errors: pd.DataFrame
    same_people: pd.DataFrame
    people: pd.DataFrame

    def __repr__(self) -> str:
        groups = self.duplicates["group"].nunique()
        drops, clear = (~self.duplicates["keep"]).sum(), self.label_errors["clear"].sum()
        return (
            f"Groups of duplicates: {groups:,}, with {count(drops, 'image')} to drop\n"
            f"Probable label errors: {len(self.label_errors):,}, of which {clear:,} clear\n"
            f"People filed under two names: {len(self.same_people):,}"
        )


def audit_store(store: Store, matches: Result) -> tuple[Audit, pd.DataFrame]:
    """The findings in a top-k result within one store, and the table of the images that it covers."""
    rows, score, index = (matches.read(name) for name in ("probe", "score", "index"))
    neighbour = np.where(index >= 0, np.searchsorted(rows, index), -1)
    table = store.table(_TABLE, rows).reset_index()
    subject, names = pd.factorize(table["subject"].where(table["subject"] != ""))
    chance = Chance.of(sample_scores(store, rows)[0])

    own_score = np.concatenate(
        [_own_scores(store, rows[span]) for span in spans(len(rows), block_faces(store.scoring) // 4 + 1)]
    )
    likeness = (score - chance.centre) / ((own_score[:, None] + own_score[neighbour]) / 2 - chance.centre)
    copies = group_copies(len(rows), *_copy_links(table, store.read("box", rows), neighbour, likeness))

    # An image without a face has no say, and does not count among its person's images.
    voters = np.where(np.isnan(own_score), -1, subject)
    support = weigh_support(score, neighbour, voters, copies, chance)
    same_people = find_same_people(support, voters)
    label_errors = find_label_errors(support, voters, same_people)

    def named(found: pd.DataFrame) -> pd.DataFrame:
        places = {
            column: found[column].to_numpy(int)
            for column in ("subject", "suggestion", "image", "other_image")
        }
        return pd.DataFrame(
            {
                "subject": names[places["subject"]],
                "suggestion": names[places["suggestion"]],
                "evidence": found["evidence"].astype(float).round(2),
                "clear": found["clear"],
                "path": table["path"].to_numpy()[places["image"]],
                "other_path": table["path"].to_numpy()[places["other_image"]],
                "image": rows[places["image"]],
                "other_image": rows[places["other_image"]],
            }
        )

    doubted = table.index.isin(label_errors["image"]) | (subject < 0)
    duplicates = _duplicates(store, table.assign(group=copies, doubted=doubted, own_score=own_score), chance)
    return Audit(duplicates, named(label_errors), named(same_people), _people(table)), table


def _own_scores(store: Store, rows: np.ndarray) -> np.ndarray:
    """With a prior or a calibration, not even an image's exact copy scores 1."""
    signatures = read_signatures(store, rows)
    return score_pairs(store.scoring, signatures, signatures)


def _copy_links(
    table: pd.DataFrame, boxes: np.ndarray, neighbour: np.ndarray, likeness: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs that look the same in the same pose, or are the same face of the same file."""
    first, rank = np.nonzero(likeness >= COPY_LIKENESS)
    second = neighbour[first, rank]
    same_pose = _same_pose(table.iloc[first], table.iloc[second])
    hashed = table[table["content_hash"] != ""]
    face = [hashed["content_hash"], *np.nan_to_num(boxes[hashed.index]).T]
    original = hashed.index.to_series().groupby(face, sort=False).transform("first")
    return np.r_[first[same_pose], hashed.index], np.r_[second[same_pose], original.to_numpy(int)]


def _same_pose(first: pd.DataFrame, second: pd.DataFrame) -> np.ndarray:
    """Unknown poses, as of imported vectors, do not differ."""
    angles = ["yaw", "pitch", "roll"]
    return ~(np.abs(first[angles].to_numpy() - second[angles].to_numpy()) > COPY_DEGREES).any(axis=1)


def _duplicates(store: Store, table: pd.DataFrame, chance: Chance) -> pd.DataFrame:
    """Each group keeps its largest face among those whose label is not in doubt."""
    table = table[table["group"].duplicated(keep=False)]
    table = table.assign(smallness=-np.log(table["face_size"]).round(1))
    table = table.sort_values(
        ["group", "doubted", "smallness", "sharpness"], ascending=[True, True, True, False], kind="stable"
    )
    kept = table.loc[table.index.to_series().groupby(table["group"]).transform("first")]
    ours, theirs = table["image"].to_numpy(), kept["image"].to_numpy()
    scores = np.full(len(table), np.nan)
    for span in spans(len(table), block_faces(store.scoring) // 4 + 1):
        scores[span] = score_pairs(
            store.scoring, read_signatures(store, ours[span]), read_signatures(store, theirs[span])
        )
    own = (table["own_score"].to_numpy() + kept["own_score"].to_numpy()) / 2
    table = table.assign(
        keep=ours == theirs, likeness=((scores - chance.centre) / (own - chance.centre)).round(3)
    )
    # A chain of links, as through a video's frames, can end far from the image that is kept.
    table = table[~(table["likeness"] < COPY_LIKENESS) & _same_pose(table, kept)]
    table = table[table["group"].duplicated(keep=False)]
    table = table.assign(group=pd.factorize(table["group"])[0] + 1)
    return table[
        ["group", "keep", "likeness", "path", "subject", "face_size", "sharpness", "image"]
    ].reset_index(drop=True)


def _people(table: pd.DataFrame) -> pd.DataFrame:
    """Each person's images, their quality, and the poses that they cover."""
    labelled = table[table["subject"] != ""].assign(yaw_bin=lambda own: (own["yaw"] / 15).round())
    people = labelled.groupby("subject", as_index=False).agg(
        images=("path", "size"),
        face_size=("face_size", "median"),
        sharpness=("sharpness", "median"),
        yaw_min=("yaw", "min"),
        yaw_max=("yaw", "max"),
        yaw_bins=("yaw_bin", "nunique"),
    )
    return people.astype(dict.fromkeys(people.select_dtypes("float32"), float)).round(2)
