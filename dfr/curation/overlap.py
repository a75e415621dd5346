"""The photos and the people that one store shares with another, as a training set may with a test set."""

import numpy as np
import pandas as pd

from dfr.curation.copies import Faces, find_copies, likeness_of
from dfr.execution.choice import Execution
from dfr.jobs.strangers import sample_of
from dfr.matching.blocks import spans
from dfr.matching.chance import pose_pair
from dfr.matching.grouping import Members, link_by_chance

_CLEAR = 1.2  # times the link that is listed, which a stranger seldom reaches
_CANDIDATES, _LINKS_AT_ONCE = 3, 1 << 14
_WORTH_A_LOOK = 0.7  # a neighbour's evidence, as a share of the link that is listed


def find_overlap(
    ours: Faces,
    theirs: Faces,
    score: np.ndarray,
    neighbour: np.ndarray,
    chance: tuple[np.ndarray, np.ndarray],
    execution: Execution,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The shared photos and the shared people, from our (faces, k) neighbours among theirs.

    Names play no part, since two sets seldom spell them alike, and often number their people alike.
    """
    # A set's own strangers also share its cameras, so those across two sets are more like the less alike.
    both = np.array([chance, sample_of(theirs.store, theirs.rows).chance_by_pose()])
    centres, spreads = both[(both[:, 0, 0] + 4 * both[:, 1, 0]).argmin()]
    likeness = likeness_of(score, ours, np.arange(len(score))[:, None], theirs, neighbour, centres)
    copies = find_copies(ours, theirs, likeness, neighbour, execution)
    photos = pd.concat([_same_files(ours, theirs), copies]).drop_duplicates(["first", "second"])
    photos = photos.sort_values(["clear", "likeness"], ascending=False).drop_duplicates("first")
    people = _shared_people(ours, theirs, score, neighbour, centres, spreads)
    people = people[people["whole_person"] | ~people["first"].isin(photos["first"])]

    def named(pairs: pd.DataFrame) -> pd.DataFrame:
        sides = (
            faces.table[["subject", "path", "image"]].iloc[pairs[side].to_numpy(int)].reset_index(drop=True)
            for faces, side in ((ours, "first"), (theirs, "second"))
        )
        pairs = pairs.astype(dict.fromkeys({"likeness", "evidence"} & set(pairs), float)).round(2)
        return pd.concat(
            [pairs.reset_index(drop=True), next(sides), next(sides).add_prefix("other_")], axis=1
        )

    return named(photos), named(people)


def _same_files(ours: Faces, theirs: Faces) -> pd.DataFrame:
    """Also those in which no face was found."""
    first, second = (
        faces.table["content_hash"].loc[lambda hashes: hashes != ""].rename_axis(side).reset_index()
        for faces, side in ((ours, "first"), (theirs, "second"))
    )
    same = first.merge(second.drop_duplicates("content_hash"), on="content_hash")
    return same[["first", "second"]].assign(likeness=1.0, clear=True)


def _shared_people(
    ours: Faces,
    theirs: Faces,
    score: np.ndarray,
    neighbour: np.ndarray,
    centres: np.ndarray,
    spreads: np.ndarray,
) -> pd.DataFrame:
    """Each of our people who is one of theirs, then each other image that shows one of theirs."""
    offset, yaw = len(ours.rows), np.r_[ours.yaw, theirs.yaw]
    our_people, their_people = _people(ours), _people(theirs)
    needed = link_by_chance(their_people.max() + 1)

    def weighed(scores: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        poses = pose_pair(ours.yaw[first], theirs.yaw[second])
        return (scores - centres[poses]) / spreads[poses]

    def evidence(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        first, second = np.minimum(one, other), np.maximum(one, other) - offset
        return weighed(ours.scores(first, second, theirs), first, second)

    def linked(groups: np.ndarray, edges: pd.DataFrame) -> pd.DataFrame:
        members = Members(np.r_[groups, offset + their_people])
        pairs = edges.assign(group=groups[edges["first"]], person=offset + their_people[edges["second"]])
        pairs = pairs.groupby(["group", "person"], as_index=False).agg(
            first=("first", "first"), second=("second", "first"), pull=("listed", "sum")
        )
        pairs = (
            pairs.sort_values(["group", "pull"], ascending=[True, False]).groupby("group").head(_CANDIDATES)
        )
        ends = pairs[["group", "person"]].to_numpy(int)
        batches = spans(len(ends), _LINKS_AT_ONCE)
        links = [members.links(ends[span, 0], ends[span, 1], yaw, evidence) for span in batches]
        pairs = pairs.assign(evidence=np.concatenate([[], *links]), images=np.bincount(groups)[ends[:, 0]])
        return (
            pairs[pairs["evidence"] >= needed]
            .sort_values("evidence", ascending=False)
            .drop_duplicates("group")
        )

    listed = weighed(score, np.arange(offset)[:, None], neighbour)
    first, rank = np.nonzero(listed >= _WORTH_A_LOOK * needed)
    edges = pd.DataFrame({"first": first, "second": neighbour[first, rank], "listed": listed[first, rank]})
    edges = edges.sort_values("listed", ascending=False)
    is_labelled = (ours.table["subject"] != "").to_numpy()
    people = linked(our_people, edges[is_labelled[edges["first"]]])
    is_open = ~np.isin(our_people, people["group"][people["evidence"] >= _CLEAR * needed])
    strays = linked(np.arange(offset), edges[is_open[edges["first"]] & (edges["listed"] >= needed)])
    # Every image is another chance of a look-alike, so one that has a name of its own needs more.
    strays = strays[(strays["evidence"] >= _CLEAR * needed) | ~is_labelled[strays["first"]]]
    found = pd.concat([people.assign(whole_person=True), strays.assign(whole_person=False)])
    return found.assign(clear=found["evidence"] >= _CLEAR * needed)


def _people(faces: Faces) -> np.ndarray:
    """A code for each subject. An image without a subject or a face is a person of its own."""
    codes = pd.factorize(
        faces.table["subject"].where((faces.table["subject"] != "") & ~np.isnan(faces.own_score))
    )[0]
    codes[codes < 0] = codes.max() + 1 + np.arange(np.count_nonzero(codes < 0))
    return codes
