"""What each image's nearest neighbours say about a dataset's labels.

Subjects are codes from 0, and -1 for none. Evidence is in spreads of the strangers' scores at the same poses,
so the same limits serve every pipeline and pose.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from dfr.matching.blocks import spans
from dfr.matching.chance import WRONG_NAME_RATE, deviations

VOTERS = 3  # a person's support is the mean of this many of their best scores
CLEAR_MARGIN = 3.0  # from here on, relabelling is proposed
_FITS = 0.7  # the support that a suggested name needs, as a share of that among its own images
SAME_PERSON = 0.8  # the support across two names, as a share of that within them


class Support(NamedTuple):
    """Per image, how like it are its own person and the likest other person, the rival."""

    own: np.ndarray  # NaN without another image of the person
    own_image: np.ndarray  # the likest of them; -1 if none is a neighbour
    rival: np.ndarray  # -1 for none
    rival_support: np.ndarray
    guarded_support: np.ndarray  # as if the rival had VOTERS images, since one may be alike by chance
    rival_image: np.ndarray


def weigh_support(
    evidence: np.ndarray, neighbour: np.ndarray, subject: np.ndarray, copies: np.ndarray
) -> Support:
    """From (images, k) neighbours. An image's own copies are no evidence of who it shows."""
    table = pd.DataFrame({"subject": subject, "copies": copies})
    photos = table.groupby("subject")["copies"].transform("nunique").to_numpy()
    found = []
    for rows in spans(len(evidence), 20_000):
        order = np.argsort(-evidence[rows], axis=1, kind="stable")
        others, scores = (np.take_along_axis(each[rows], order, axis=1) for each in (neighbour, evidence))
        # Whoever is not listed counts as the last neighbour; with room to spare, not at all.
        floor = np.nan_to_num(scores[:, -1:]).clip(0)
        person = np.where((others >= 0) & (copies[others] != copies[rows, None]), subject[others], -1)
        # Several copies, or frames of one clip, have one vote.
        person[np.tril(copies[others][:, :, None] == copies[others][:, None, :], -1).any(axis=2)] = -1
        same = (person[:, :, None] == person[:, None, :]) & (person >= 0)[:, None, :]
        voting = same & (same.cumsum(axis=2, dtype=np.int16) <= VOTERS)
        excess = np.einsum("irs,is->ir", voting, np.nan_to_num(scores - floor))
        mine = person == subject[rows, None]
        mates = np.minimum(photos[rows] - 1, VOTERS)
        own = floor[:, 0] + np.where(mine, excess, 0).max(axis=1) / np.where(mates > 0, mates, np.nan)
        best = np.where(mine | (person < 0), -np.inf, excess).argmax(axis=1)
        at = np.arange(len(others)), best
        found.append(
            Support(
                own=np.where(subject[rows] >= 0, own, np.nan),
                own_image=np.where(mine.any(axis=1), others[at[0], mine.argmax(axis=1)], -1),
                rival=np.where(mine[at], -1, person[at]),
                rival_support=floor[:, 0] + excess[at] / np.minimum(photos[others[at]], VOTERS),
                guarded_support=floor[:, 0] + excess[at] / VOTERS,
                rival_image=others[at],
            )
        )
    return Support(*map(np.concatenate, zip(*found, strict=True)))


def find_same_people(support: Support, subject: np.ndarray) -> pd.DataFrame:
    """Pairs of names where most images of each are about as like the other as like their own, best first.

    `subject` is the name with fewer images, and `suggestion` the other.
    """
    sizes = np.bincount(subject[subject >= 0])
    images = pd.DataFrame(support._asdict()).assign(subject=subject, image=np.arange(len(subject)))
    images = images[(images["subject"] >= 0) & (images["rival"] >= 0)].sort_values("rival_support")
    links = images.groupby(["subject", "rival"], as_index=False).agg(
        images=("image", "size"),
        across=("rival_support", "mean"),
        within=("own", "mean"),
        image=("image", "last"),
        rival_image=("rival_image", "last"),
    )
    links = links[links["images"] > sizes[links["subject"]] / 2]
    pairs = links.merge(
        links, left_on=["subject", "rival"], right_on=["rival", "subject"], suffixes=("", "_back")
    )
    pairs = pairs.assign(evidence=pairs[["across", "across_back"]].mean(axis=1))
    ours, theirs = sizes[pairs["subject"]], sizes[pairs["rival"]]
    within = pairs[["within", "within_back"]].mean(axis=1)
    # Without mates to compare with, two names must be more alike than any two of all the people by chance.
    chance = deviations(WRONG_NAME_RATE / max(len(sizes), 2) ** 2)
    alike = pairs["evidence"] >= np.where(
        within.isna(), chance, np.maximum(SAME_PERSON * within, deviations(1e-3))
    )
    smaller_first = (ours < theirs) | ((ours == theirs) & (pairs["subject"] > pairs["rival"]))
    pairs = pairs.assign(clear=np.minimum(ours, theirs) > 1)[alike & smaller_first]
    pairs = pairs.rename(columns={"rival": "suggestion", "rival_image": "other_image"})
    columns = ["subject", "suggestion", "evidence", "clear", "image", "other_image"]
    return pairs[columns].sort_values("evidence", ascending=False, ignore_index=True)


def find_label_errors(support: Support, subject: np.ndarray, same_people: pd.DataFrame) -> pd.DataFrame:
    """Images that fit another person as that person's own do, and better than their own. Clearest first."""
    alias = np.arange(subject.max(initial=0) + 1)
    alias[same_people["subject"]] = same_people["suggestion"]
    evidence = support.guarded_support - support.own
    usual = pd.Series(support.own).groupby(subject).median().reindex(support.rival).to_numpy()
    # Some person is always the nearest, so a name must beat what the best of them all gets by chance.
    fits = support.rival_support >= np.fmax(_FITS * usual, deviations(WRONG_NAME_RATE / len(alias)))
    images = np.flatnonzero(
        (evidence > 0) & fits & (support.rival >= 0) & (alias[support.rival] != alias[subject])
    )
    errors = pd.DataFrame(
        {
            "image": images,
            "subject": subject[images],
            "suggestion": alias[support.rival[images]],
            "evidence": evidence[images],
            "clear": evidence[images] >= CLEAR_MARGIN,
            "other_image": support.rival_image[images],
        }
    )
    return errors.sort_values("evidence", ascending=False, kind="stable", ignore_index=True)
