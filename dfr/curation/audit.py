"""A store's nearest neighbours to lists of copies, label errors and people filed twice."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dfr.curation.copies import Copies
from dfr.curation.findings import find_label_errors, find_same_people, weigh_support
from dfr.jobs.strangers import sample_of
from dfr.matching.chance import pose_pair
from dfr.store.matches import Result
from dfr.store.reading import Store
from dfr.words import count

_TABLE = ("path", "subject", "content_hash", "yaw", "face_size", "sharpness")


@dataclass(frozen=True, repr=False)
class Audit:
    """`image` and `other_image` are rows of the store.

    `evidence` is in spreads of the scores of the store's strangers at the same poses.
    """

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
    ascending = np.argsort(matches.read("probe"))  # a Dataset has its own order
    rows, score, index = (matches.read(name)[ascending] for name in ("probe", "score", "index"))
    neighbour = np.where(index >= 0, np.searchsorted(rows, index), -1)
    table = store.table(_TABLE, rows).reset_index()
    subject, names = pd.factorize(table["subject"].where(table["subject"] != ""))
    centres, spreads = sample_of(store, rows).chance_by_pose()
    yaw = table["yaw"].to_numpy()
    poses = pose_pair(yaw[:, None], yaw[neighbour])

    copies = Copies(store, table, centres)
    groups = copies.groups(score, neighbour)

    # An image without a face has no say, and does not count among its person's images.
    voters = np.where(np.isnan(copies.own_score), -1, subject)
    support = weigh_support((score - centres[poses]) / spreads[poses], neighbour, voters, groups)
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
    duplicates = copies.listed(groups, doubted)
    return Audit(duplicates, named(label_errors), named(same_people), _people(table)), table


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
