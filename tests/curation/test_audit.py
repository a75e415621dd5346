import shutil

import numpy as np
import pandas as pd
import pytest
from matching_support import random_signatures

import dfr
from dfr.curation import review
from dfr.curation.decisions import read_decisions
from dfr.curation.folder import save_decision
from dfr.curation.manifest import curated_manifest
from dfr.errors import DfrError
from dfr.matching.scoring import Part, Scoring
from dfr.store.arrays import write_store
from dfr.store.reading import Store

SCORING = Scoring(parts=(Part(name="face", patches=2, length=128, prior=0.1),))
NAMES = ["007", "=1+1", "NA", "012", "12", *(f"person {number}" for number in range(5, 20))]
WRONG = {14: "007", 63: "=1+1"}  # images of people 2 and 10


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """Twenty people in six photos each. Rows 120 and 121 copy row 30, and person 19 has a second name."""
    run = tmp_path_factory.mktemp("audited")
    people = np.arange(120) // 6
    signatures = random_signatures(SCORING, 120, people=people, noise=0.9)[[*range(120), 30, 30]]
    subjects = [WRONG.get(row, NAMES[person]) for row, person in enumerate([*people, 5, 5])]
    subjects[118:120] = ["alias"] * 2
    table = pd.DataFrame(
        {"subject": subjects, "yaw": signatures.yaw, "camera": "left", "face_size": np.float32(100)}
    )
    table.loc[120, "face_size"] = 200
    write_store(run / "signatures.zarr", table, signatures.parts, scoring=SCORING, source=run / "photos")
    return run, dfr.audit(run, out=run / "audit")


@pytest.fixture
def run(audited, tmp_path):
    return shutil.copytree(audited[0], tmp_path / "run")


def test_it_finds_what_was_planted_and_nothing_else(audited):
    run, found = audited
    assert found.duplicates[["image", "keep"]].values.tolist() == [[120, True], [30, False], [121, False]]
    assert dict(found.label_errors[["image", "suggestion"]].values) == {14: "NA", 63: "person 10"}
    assert found.same_people[["subject", "suggestion"]].values.tolist() == [["alias", "person 19"]]
    assert found.people.set_index("subject")["images"]["person 5"] == 8
    assert dict(dfr.open_audit(run).label_errors[["image", "subject"]].values) == WRONG
    assert "'=1+1" in (run / "audit" / "label_errors.csv").read_text()


def test_the_proposals_give_a_clean_manifest_with_reasons(audited, tmp_path):
    run, _ = audited
    dfr.export("manifest", run, tmp_path / "clean.parquet", decisions=run / "audit")
    kept, dropped = (
        pd.read_parquet(tmp_path / "clean.parquet"),
        pd.read_parquet(tmp_path / "clean.dropped.parquet"),
    )
    assert kept["subject"].value_counts().to_dict() == dict.fromkeys(NAMES, 6)
    assert list(kept) == ["path", "subject", "camera", "subject_before", "audit_reason"]
    assert kept.iloc[14].tolist() == [
        (run.resolve() / "photos" / "14.jpg").as_posix(),
        "NA",
        "left",
        "007",
        "another person",
    ]
    assert dropped["audit_reason"].tolist() == ["duplicate"] * 2


def decide(run, tmp_path, text):
    (tmp_path / "mine.csv").write_text(text, encoding="utf-8-sig")
    return curated_manifest(Store(run), str(run.resolve() / "photos"), tmp_path / "mine.csv")


def test_decisions_as_a_spreadsheet_saves_them(audited, tmp_path):
    lines = [
        "My review",
        "Path;Decision;New subject",
        "40.jpg;Relabel;7",
        ";;",
        "41.jpg;DROP;",
        "42.jpg;relabel;'=1+1",
    ]
    lines += ["43.jpg;relabel;'12", "44.jpg;keep;007", "45.jpg;relabel;Zoë"]
    kept, dropped = decide(audited[0], tmp_path, "\r\n".join(lines))
    assert kept["subject"][[40, 42, 43, 44, 45]].tolist() == ["007", "=1+1", "12", "person 7", "Zoë"]
    assert dropped["path"].tolist() == ["41.jpg"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1.jpg,delete,", "line 3: the decision is 'delete'"),
        ("1.jpg,relabel,", "line 3: .*needs its new_subject"),
        ("1.jpg,,NA", "line 3: there is a new_subject but no decision"),
        ("one.jpg,drop,", "line 3: the store has no image 'one.jpg'"),
        ("0.jpg,keep,", "line 3: '0.jpg' already has another decision"),
        ("1.jpg,relabel,12", "line 3: several subjects become 12"),
    ],
)
def test_a_mistake_in_the_decisions_names_its_line(audited, tmp_path, line, message):
    with pytest.raises(DfrError, match=message):
        decide(audited[0], tmp_path, f"path,decision,new_subject\n0.jpg,drop,\n{line}\n")


def test_auditing_again_keeps_edits_and_overwrites_nothing_else(run, cli):
    decisions = run / "audit" / "decisions.csv"
    proposed = decisions.read_bytes()
    decisions.write_bytes(proposed.replace(b"drop", b"keep"))
    for _ in range(2):
        assert "Probable label errors: 2" in cli("audit", run, "--out", run / "audit").out
        assert b"drop" not in decisions.read_bytes()
    assert (run / "audit" / "decisions.new.csv").read_bytes() == proposed
    assert "holds something else" in cli("audit", run, "--out", run, status=1).err


def test_forgetting_keeps_the_decisions_on_other_images(run):
    file = run / "audit" / "decisions.csv"
    lines = ["path,decision,new_subject,other_path", "100.jpg,relabel,person 10,", "101.jpg,drop,,61.jpg"]
    file.write_text("\n".join(lines))
    dfr.forget(run, subject="person 10")
    assert read_decisions(file, Store(run))["decision"][[100, 101]].tolist() == ["drop", "drop"]
    assert "person 10" not in file.read_text() and "61.jpg" not in file.read_text()


@pytest.mark.parametrize(
    ("line", "copy"),
    [
        ("keep,,", ["keep", "person 5"]),
        ("drop,,duplicate", ["keep", "person 5"]),
        ("relabel,NA,another person", ["relabel", "NA"]),
        ("drop,,a person of the other set", None),
    ],
)
def test_a_swapped_copy_inherits_its_originals_decision(audited, tmp_path, line, copy):
    (tmp_path / "decisions.csv").write_text(f"path,decision,new_subject,reason\n120.jpg,{line}\n")
    store, finding = Store(audited[0]), review.findings_to_review(audited[1])["duplicates"].iloc[0].to_dict()
    changes = review.swapped(store, finding, read_decisions(tmp_path, store))
    expected = [[30, *copy], [120, "drop", ""]] if copy else []
    assert [[*rows, *rest] for rows, *rest in changes] == expected


@pytest.mark.parametrize("edited", [False, True])
def test_forgetting_reaches_the_audit(run, edited):
    if edited:
        with (run / "audit" / "decisions.csv").open("a") as file:
            file.write("100.jpg,,relabel,person 10,,,\n101.jpg,,drop,,blurred,,\n")
    dfr.forget(run, subject="person 10", path="120.jpg")
    text = "".join(file.read_text() for file in (run / "audit").glob("*.csv"))
    assert not [name for name in ("person 10", "120.jpg", "61.jpg", "62.jpg") if name in text]
    assert ("blurred" in text) == edited
    assert not np.isin(dfr.open_matches(run / "audit")["index"], [120, 60]).any()
    assert 14 in dfr.open_audit(run).label_errors["image"].tolist()


@pytest.mark.parametrize("count", [1, 5])
def test_a_tiny_unlabelled_store_has_no_findings(tmp_path, count):
    signatures = random_signatures(SCORING, count)
    store = write_store(
        tmp_path / "store", pd.DataFrame(index=range(count)), signatures.parts, scoring=SCORING
    )
    found = dfr.audit(store, out=tmp_path / "audit")
    assert found.duplicates.empty and found.label_errors.empty and found.same_people.empty
    said = repr(dfr.open_audit(tmp_path / "audit"))
    assert "duplicates: 0" in said and "No image has a subject" in said and "label errors" not in said
    dfr.export("manifest", store, tmp_path / "all.csv", decisions=tmp_path / "audit" / "decisions.csv")
    assert len(pd.read_csv(tmp_path / "all.csv")) == signatures.has_face.sum()


def test_strangers_and_poor_faces_are_dropped_and_never_renamed(tmp_path):
    people = np.r_[np.arange(120) // 6, 20, 21, 22, 1]
    signatures = random_signatures(SCORING, 124, people=people, noise=0.9)
    subjects = [f"person {number}" for number in (*people[:120], 0, 7, 9, 2)]
    table = pd.DataFrame({"subject": subjects, "yaw": np.float32(0), "quality": np.float32(0.95)})
    table.loc[[50, 123], "quality"] = 0.3
    store = write_store(tmp_path / "store", table, signatures.parts, scoring=SCORING)
    assert dfr.audit(store, out=tmp_path / "audit").label_errors.empty
    lines = pd.read_csv(tmp_path / "audit" / "decisions.csv").query("reason != 'unusable: no face'")
    assert set(lines["decision"]) == {"drop"}
    assert dict(lines[["image", "reason"]].values) == {
        **dict.fromkeys([50, 123], "unusable: low quality"),
        **dict.fromkeys([120, 121, 122], "a stranger"),
    }


def test_an_audit_without_the_newer_lists_opens(run):
    for name in ("strangers", "unusable"):
        (run / "audit" / f"{name}.csv").unlink()
    file = run / "audit" / "duplicates.csv"
    pd.read_csv(file).drop(columns=["clear", "change"]).to_csv(file, index=False)
    assert "with 2 images to drop" in repr(dfr.open_audit(run))


def test_a_decision_changes_only_its_own_cells(run):
    file, store = run / "audit" / "decisions.csv", Store(run)
    file.write_text("Path;Decision;Note\n1.jpg;drop;seen, twice\n2.jpg;Drop;mine\n", encoding="utf-8-sig")
    save_decision(str(file.parent), store, np.array([2, 3]), "relabel", " 12 ", "another person")
    assert read_decisions(file, store)[["decision", "new_subject"]].values.tolist() == [
        ["drop", ""],
        *[["relabel", "12"]] * 2,
    ]
    assert pd.read_csv(file)["Note"][:2].tolist() == ["seen, twice", "mine"]
    with pytest.raises(DfrError, match="new subject"):
        save_decision(str(file.parent), store, np.array([1]), "relabel")
    dfr.forget(run, path="4.jpg")
    with pytest.raises(DfrError, match="rewritten"):
        save_decision(str(file.parent), store, np.array([4]), "drop")


def test_every_finding_has_words_and_one_on_a_name_covers_its_images(audited):
    run, found = audited
    lists, decided = (
        review.findings_to_review(found),
        review.present_decisions(str(run / "audit"), Store(run)),
    )
    first = {name: table.to_dict("records")[0] for name, table in lists.items()}
    assert review.describe("same_people", first["same_people"])[0] == "alias may be person 19"
    assert all(all(review.describe(*each)) for each in first.items())
    rows = review.rows_of(Store(run), first["same_people"], decided)
    assert review.standing(rows, decided) == {"relabel as person 19": 2}
    assert review.other_reason(first["duplicates"], decided) == ""
    assert review.other_reason(first["duplicates"] | {"reason": "a stranger"}, decided) == "duplicate"
