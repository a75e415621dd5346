import numpy as np
import pandas as pd
import pytest
from matching_support import random_signatures

import dfr
from dfr.curation import review
from dfr.errors import DfrError
from dfr.matching.scoring import Part, Scoring
from dfr.store.arrays import write_store

SCORING = Scoring(parts=(Part(name="face", patches=1, length=256),))


@pytest.fixture
def sets(tmp_path):
    """People 18 and 19 are in both sets under other names, and the test set has training's row 0.

    Training's last row is the test set's person 25, filed under a name of its own.
    """
    train, test = np.r_[np.arange(100) // 5, 25], np.arange(90, 150) // 5
    faces = random_signatures(SCORING, 161, people=np.r_[train, test])
    for name, rows, subjects in (
        ("train", np.arange(101), [f"known {n}" for n in (*train[:100], 3)]),
        ("test", np.r_[101:161, 0], [*(f"held {n}" for n in test), ""]),
    ):
        table = pd.DataFrame({"subject": subjects, "path": [f"{name}-{row}.jpg" for row in rows]})
        write_store(tmp_path / name / "signatures.zarr", table, faces[rows].parts, scoring=SCORING)
    return tmp_path / "train", tmp_path / "test", tmp_path / "far/audit"


def text_in(folder):
    return "".join(file.read_text() for file in folder.glob("*.csv"))


def test_it_lists_and_drops_what_both_sets_hold(sets, cli):
    train, test, out = sets
    assert "holds too: 1, of which 1 clear" in cli("audit", train, "--against", test, "--out", out).out
    found = dfr.open_audit(out)
    assert found.shared_photos[["image", "other_image"]].values.tolist() == [[0, 60]]
    assert sorted(found.shared_people[["subject", "other_subject", "images"]].values.tolist()) == [
        ["known 0", "", 5],
        ["known 18", "held 18", 5],
        ["known 19", "held 19", 5],
        ["known 3", "held 25", 1],
    ]
    dropped = pd.read_csv(out / "decisions.csv").query("decision == 'drop'")["image"]
    assert sorted(dropped) == [*range(5), *range(90, 101)]
    assert "held" not in (out / "decisions.csv").read_text()
    stray = review.findings_to_review(found)["shared_people"].to_dict("records")[-1]
    assert review.describe("shared_people", stray)[0] == "This face is held 25 in the other set"

    assert not dfr.audit(train, out=out).against and "held" not in text_in(out)


def test_new_findings_reach_an_edited_file_once(sets):
    train, test, out = sets
    dfr.audit(train, out=out)
    file = out / "decisions.csv"
    file.write_text("path,decision,reason\ntrain-90.jpg,keep,mine\ntrain-91.jpg,keep,possibly a stranger\n")
    dfr.audit(train, against=test, out=out)
    lines = pd.read_csv(file).set_index("path")["decision"]
    assert lines[[f"train-{row}.jpg" for row in (90, 91, 92)]].tolist() == ["keep", "drop", "drop"]

    file.write_text(edited := "path,decision\ntrain-7.jpg,drop\n")
    for against in (None, test):
        dfr.audit(train, against=against, out=out)
    assert file.read_text() == edited


def test_forgetting_in_either_store_reaches_it(sets):
    train, test, out = sets
    dfr.audit(train, against=test, out=out)
    dfr.forget(test, subject="held 18")
    dfr.forget(train, subject="known 19")
    assert not [name for name in ("held 18", "known 19", "test-101") if name in text_in(out)]
    assert set(dfr.open_audit(out).shared_people["subject"]) == {"known 0", "known 3"}


def test_it_needs_another_store_of_the_same_pipeline(sets, rendered_run):
    train, _, out = sets
    for other, words in ((train, "with itself"), (rendered_run, "different pipelines")):
        with pytest.raises(DfrError, match=words):
            dfr.audit(train, against=other, out=out)
    assert not out.exists()


def test_sets_that_share_nothing_have_empty_lists(sets):
    train, test, out = sets
    found = dfr.audit(train, against=test, out=out, where="subject in ('known 1', 'known 2')")
    assert found.shared_photos.empty and found.shared_people.empty
    assert "shows too: 0" in repr(dfr.open_audit(out))
