"""A store's nearest neighbours to lists of copies, wrong labels, strangers and unusable faces."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dfr.curation.copies import Faces, copy_groups, find_copies, likeness_of, list_copies
from dfr.curation.findings import CLEAR_MARGIN, find_label_errors, find_same_people, weigh_support
from dfr.curation.misfits import find_strangers, find_unusable, is_doubtful, weigh_suspects
from dfr.curation.overlap import find_overlap
from dfr.execution.choice import Execution
from dfr.jobs.strangers import sample_of
from dfr.matching.chance import pose_pair
from dfr.status import Status
from dfr.store.matches import Result
from dfr.store.reading import Store
from dfr.words import count

_PAIR = ["evidence", "clear", "path", "other_path", "image", "other_image"]
# Each list, and the columns that it has even where it is empty or an older audit lacks it.
LISTS = {
    "duplicates": ["group", "keep", "clear", "change", "likeness", "path", "subject", "image"],
    "label_errors": ["subject", "suggestion", *_PAIR],
    "same_people": ["subject", "suggestion", *_PAIR],
    "strangers": ["subject", "usual", *_PAIR],
    "unusable": ["subject", "cause", "quality", "clear", "path", "image"],
    "people": ["subject", "images"],
    "shared_photos": ["subject", "other_subject", "likeness", *_PAIR[1:]],
    "shared_people": ["subject", "other_subject", "whole_person", "images", *_PAIR],
}
SHARED = ("shared_photos", "shared_people")  # only an audit against another store has these
FLAGS = ("keep", "clear", "whole_person")


def empty_list(name: str) -> pd.DataFrame:
    flags = {flag: bool for flag in FLAGS if flag in LISTS[name]}
    return pd.DataFrame(columns=LISTS[name]).astype(flags)


@dataclass(frozen=True, repr=False)
class Audit:
    """`image` and `other_image` are rows of the store. `notes` say what could not be checked, and why.

    In `shared_photos` and `shared_people`, the `other_` columns are of the store that it was made `against`.
    `evidence` is in spreads of the scores of the store's strangers at the same poses.
    """

    duplicates: pd.DataFrame
    label_errors: pd.DataFrame
    same_people: pd.DataFrame
    strangers: pd.DataFrame
    unusable: pd.DataFrame
    people: pd.DataFrame
    shared_photos: pd.DataFrame
    shared_people: pd.DataFrame
    notes: tuple[str, ...] = ()
    against: str = ""

    def __repr__(self) -> str:
        drops = (~self.duplicates["keep"] & self.duplicates["clear"]).sum()
        groups = self.duplicates["group"].nunique()
        lines = [
            f"Groups of duplicates: {groups:,}, with {count(drops, 'image')} to drop",
            _counted("Unusable images", self.unusable),
        ]
        if len(self.people):
            lines += [
                _counted("Probable label errors", self.label_errors),
                _counted("Strangers filed under a name", self.strangers),
                f"People filed under two names: {len(self.same_people):,}",
            ]
        if self.against:
            whole = self.shared_people["whole_person"]
            lines += [
                _counted("Photos that the other store holds too", self.shared_photos),
                _counted("People that it shows too", self.shared_people[whole]),
                _counted("Other faces of its people", self.shared_people[~whole]),
            ]
        return "\n".join([*lines, *self.notes])


def _counted(title: str, found: pd.DataFrame) -> str:
    return f"{title}: {len(found):,}" + f", of which {found['clear'].sum():,} clear" * bool(len(found))


def read_neighbours(matches: Result, most: int | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The probes' rows in ascending order, with their neighbours' scores and rows."""
    ascending = np.argsort(rows := matches.read("probe"))  # a Dataset has its own order
    score, index = (matches.read(name)[ascending, :most] for name in ("score", "index"))
    return rows[ascending], score, index


def audit_store(
    store: Store, matches: Result, execution: Execution, against: tuple[Store, Result] | None = None
) -> tuple[Audit, pd.DataFrame]:
    """The findings in a top-k result within one store, and the table of the images that it covers.

    `against` is another store, with the same images' neighbours in it.
    """
    rows, score, index = read_neighbours(matches)
    neighbour = np.where(index >= 0, np.searchsorted(rows, index), -1)
    faces = Faces(store, rows)
    table, images = faces.table, np.arange(len(rows))
    subject, names = pd.factorize(table["subject"].where(table["subject"] != ""))
    centres, spreads = chance = sample_of(store, rows).chance_by_pose()
    poses = pose_pair(faces.yaw[:, None], faces.yaw[neighbour])

    likeness = likeness_of(score, faces, images[:, None], faces, neighbour, centres)
    groups = copy_groups(faces, find_copies(faces, faces, likeness, neighbour, execution))

    # An image without a good face has no say, gets no other name, and does not count among its person's.
    voters = np.where(np.isnan(faces.own_score) | is_doubtful(faces), -1, subject)
    support = weigh_support(
        (score - centres[poses]) / spreads[poses], neighbour, voters, faces.sightings(groups)
    )
    same_people = find_same_people(support, voters)
    label_errors = find_label_errors(support, voters, same_people)
    suspects = weigh_suspects(faces, support, subject, faces.sightings(groups), chance)
    strangers = find_strangers(faces, suspects)
    # An image that is plainly not its label's needs no further margin to take the name that fits.
    label_errors["clear"] |= label_errors["image"].isin(strangers["image"][strangers["clear"]])
    strangers = strangers[~strangers["image"].isin(label_errors["image"])]

    def named(found: pd.DataFrame, name: str) -> pd.DataFrame:
        image, other = (found[column].to_numpy(int) for column in ("image", "other_image"))
        found = found.assign(
            **{
                column: found[column].astype(float).round(2)
                for column in ("evidence", "usual")
                if column in found
            },
            subject=table["subject"].to_numpy()[image],
            path=table["path"].to_numpy()[image],
            other_path=table["path"].to_numpy()[other],
            image=rows[image],
            other_image=rows[other],
        )
        if "suggestion" in found:
            found["suggestion"] = names[found["suggestion"].to_numpy(int)]
        return found[LISTS[name]].reset_index(drop=True)

    # Of the names that one photo is filed under, those that fit it far worse than the best are in doubt.
    fit = pd.Series(np.where(subject < 0, -np.inf, np.nan_to_num(support.own)))
    fit = fit.groupby([groups, subject]).transform("max")
    doubted = (fit < fit.groupby(groups).transform("max") - CLEAR_MARGIN / 2).to_numpy()
    duplicates = list_copies(faces, groups, doubted, centres, execution)
    shared = [empty_list(name) for name in SHARED]
    if against:
        theirs = Faces(against[0], np.arange(against[0].size))
        found = find_overlap(faces, theirs, *read_neighbours(against[1])[1:], chance, execution)
        shared = [each[LISTS[name]] for name, each in zip(SHARED, found, strict=True)]
    audit = Audit(
        duplicates,
        named(label_errors, "label_errors"),
        named(same_people, "same_people"),
        named(strangers, "strangers"),
        find_unusable(faces, suspects),
        _people(table),
        shared[0],
        shared[1],
        _notes(table, duplicates),
        against[0].url if against else "",
    )
    return audit, table


def _notes(table: pd.DataFrame, duplicates: pd.DataFrame) -> tuple[str, ...]:
    faces, notes = table[table["status"] == Status.OK], []
    sizes = faces["subject"][faces["subject"] != ""].value_counts()
    if not (table["subject"] != "").any():
        notes.append(
            "No image has a subject, so there are no labels to check. `dfr cluster` groups them by person."
        )
    elif sizes.max() < 2:
        notes.append("No person has two images, so no label can be checked against another photo.")
    elif len(sizes) < 2:
        notes.append(
            "All labelled images are of one subject, so there are no strangers to measure them against."
        )
    elif unlabelled := len(faces) - sizes.sum():
        notes.append(f"There is no label to check for {count(unlabelled, 'face')}.")
    if unknown := faces["quality"].isna().sum():
        notes.append(
            f"The store has no quality for {count(unknown, 'face')}, so none of those is found unusable. "
            "`dfr extract --upgrade` measures it from the photos."
        )
    if unseen := (~duplicates["clear"]).sum():
        notes.append(
            f"{count(unseen, 'image')} may be copied, but kept: the photos cannot be read to confirm it."
        )
    return tuple(notes)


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
