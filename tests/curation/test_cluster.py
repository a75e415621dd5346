import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matching_support import best_of, random_signatures

import dfr
from dfr.errors import DfrError
from dfr.matching.grouping import group_faces
from dfr.matching.scoring import Part, Scoring
from dfr.store.arrays import write_store

SCORING = Scoring(parts=(Part(name="face", patches=1, length=128),))
PEOPLE = np.repeat(np.arange(31), [60, *[5] * 20, *[1] * 10])


def partition(labels):
    return {frozenset(rows) for rows in pd.Series(labels).groupby(labels).indices.values()}


@settings(max_examples=25)
@given(st.lists(st.integers(1, 40), min_size=1, max_size=12), st.integers(0, 9))
def test_clear_people_are_found_whatever_their_sizes_and_order(sizes, seed):
    rng = np.random.default_rng(seed)
    people = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    noise = rng.uniform(-0.5, 0.5, (len(people),) * 2)
    evidence = 7.0 * (people[:, None] == people) + noise + noise.T
    np.fill_diagonal(evidence, np.nan)
    listed, neighbour = best_of(evidence, 10)
    groups = group_faces(neighbour, listed, np.zeros(len(people)), lambda a, b: evidence[a, b])
    assert partition(groups) == partition(people)


def test_a_face_between_two_people_does_not_join_them():
    people = np.repeat([0, 1, 2], [8, 8, 1])
    evidence = 7.0 * (people[:, None] == people) + 0.1
    evidence[16] = evidence[:, 16] = 6
    np.fill_diagonal(evidence, np.nan)
    listed, neighbour = best_of(evidence, 10)
    groups = group_faces(neighbour, listed, np.zeros(17), lambda a, b: evidence[a, b])
    assert partition(groups[:16]) == partition(people[:16])


@pytest.fixture
def pile(tmp_path):
    """One person outnumbers the neighbour lists. The last four faces are blurred, which makes them alike."""
    people = np.r_[PEOPLE, [31] * 4]
    table = pd.DataFrame({"quality": np.where(people == 31, 0.3, 0.95).astype(np.float32), "site": "x"})
    parts = random_signatures(SCORING, len(people), people=people).parts
    write_store(tmp_path / "pile/signatures.zarr", table, parts, scoring=SCORING, source=tmp_path / "photos")
    return tmp_path / "pile"


def test_the_manifest_names_people_and_leaves_lone_and_poor_faces_out(pile, tmp_path, cli):
    out = tmp_path / "people.csv"
    assert "160 of 174 images into 21 groups" in cli("cluster", pile, "--out", out).out
    table = pd.read_csv(out, keep_default_na=False)
    assert list(table) == ["path", "subject", "site"] and table["path"][0] == "photos/0.jpg"
    assert table["subject"].tolist() == [f"person-{n + 1:03}" for n in PEOPLE[:160]] + [""] * 14
    labelled = dfr.from_embeddings(pile, out, out=tmp_path / "labelled")
    assert labelled["subject"].values.tolist() == table["subject"].tolist()
    with pytest.raises(DfrError, match="--overwrite"):
        dfr.cluster(pile, out=out)


def test_it_takes_finished_neighbours_of_the_same_faces_only(pile, tmp_path):
    dfr.match(pile, out=pile / "matches.zarr", top_k=20)
    whole = dfr.cluster(pile, out=tmp_path / "whole.parquet")
    part = dfr.cluster(pile, out=tmp_path / "part.csv", limit=100)
    assert [each.name for each in tmp_path.glob("[!.]*.zarr")] == ["part.matches.zarr"]
    assert part["subject"].equals(whole["subject"][:100])


def test_one_persons_album_is_one_group(rendered_run, tmp_path):
    found = dfr.cluster(rendered_run, out=tmp_path / "one.csv", limit=5)
    assert found["subject"].tolist() == ["person-001"] * 5
    assert found["subject_before"].tolist() == ["synthetic-001"] * 5


def test_forgetting_reaches_the_manifest_and_its_name_goes_to_no_one_else(own_run, tmp_path):
    out = tmp_path / "far/people.csv"
    dfr.cluster(own_run, out=out, where="subject != synthetic-002 or label_yaw < 99")
    out.write_text(out.read_text().replace("person-003", "Ann"))
    dfr.from_embeddings(own_run, out, out=tmp_path / "labelled")
    assert out.resolve().as_posix() in dfr.forget(own_run, subject="synthetic-002").outputs
    assert not [file for file in out.parent.glob("*.*") if file.is_file() and "-002" in file.read_text()]
    assert len(table := pd.read_csv(out)) == 25 and "Ann" in set(table["subject"])

    dfr.forget(tmp_path / "labelled", subject="person-001")
    again = dfr.cluster(tmp_path / "labelled", out=tmp_path / "again.csv")
    assert again["subject"].nunique() == 4 and "person-001" not in set(again["subject"])
