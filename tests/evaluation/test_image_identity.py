"""An evaluation knows a photo by its source, its path and its content."""

import shutil

import pandas as pd
import pytest
from evaluation_support import make_store, people_table
from support import dataset

import dfr
from dfr.errors import DfrError


@pytest.fixture
def two_days(rendered, tmp_path):
    """Two sources that hold other photos under the same paths."""
    for day, first in (("day1", 0), ("day2", 2)):
        for subject, folder in zip("ab", sorted(rendered.parent.glob("synthetic-*")), strict=False):
            (tmp_path / day / subject).mkdir(parents=True)
            for number, photo in enumerate(sorted(folder.iterdir())[first : first + 2], 1):
                shutil.copy(photo, tmp_path / day / subject / f"{number}.jpg")
    dfr.extract([tmp_path / "day1", tmp_path / "day2"], tmp_path / "run/signatures.zarr")
    return tmp_path / "run"


def test_a_pairs_file_tells_sources_typos_and_erased_photos_apart(two_days, tmp_path):
    def evaluate(*more):
        lines = ["day1/a/1.jpg day2/a/1.jpg 1", "day1/a/1.jpg day2/b/2.jpg 0", *more]
        (tmp_path / "pairs.txt").write_text("\n".join(lines))
        return dfr.evaluate(two_days, tmp_path / "pairs.txt")

    table = evaluate().trials.comparisons.sort_values("probe")
    assert table[["reference", "probe"]].to_numpy().tolist() == [[0, 4], [0, 7]]
    with pytest.raises(DfrError, match="could be"):
        evaluate("a/2.jpg day1/b/1.jpg 0")
    dfr.forget(two_days, path=tmp_path / "day1/b/1.jpg")
    assert "1 of the protocol's 3 pairs" in evaluate("day1/a/2.jpg day1/b/1.jpg 0").notes[0]
    with pytest.raises(DfrError, match=r"line 3: the store has no image 'day1/b/11\.jpg'"):
        evaluate("day1/a/2.jpg day1/b/11.jpg 0")


def test_a_folder_and_a_manifest_of_it_share_their_images(two_days, tmp_path):
    paths = [f"day2/{subject}/{number}.jpg" for subject in "ba" for number in (2, 1)]
    pd.DataFrame({"path": paths, "subject": list("bbaa")}).to_csv(tmp_path / "list.csv", index=False)
    dfr.extract(tmp_path / "list.csv", tmp_path / "listed.zarr")
    ours, theirs = dfr.evaluate([two_days, tmp_path / "listed.zarr"]).values()
    assert ours.selection.rows.tolist() == [4, 5, 6, 7]
    assert ours.searches.score.tolist() == pytest.approx(theirs.searches.score.tolist(), abs=1e-3)


def test_runs_on_edited_copies_say_so(tmp_path):
    stores = [make_store(tmp_path / name, people_table().assign(content_hash=name)) for name in "ab"]
    assert "In b, the bytes of 120 images differ" in str(dfr.evaluate(stores))


def test_a_report_names_the_vanished_files_that_it_counts(two_days, tmp_path):
    (tmp_path / "day2/b/2.jpg").unlink()
    result = dfr.run([], two_days)
    assert result.to_dict()["vanished_images"] == ["b/2.jpg"] and result.to_dict()["images"] == 8
    assert "still counted: 1 file (b/2.jpg)" in (two_days / "report.html").read_text("utf-8")
    assert not dfr.run([], two_days, prune=True).notes


@pytest.mark.parametrize("listed", ["manifest", "pattern"])
def test_training_data_is_recognised_however_it_is_listed(tmp_path, listed):
    (folder := tmp_path / "mine").mkdir()
    for subject in ("001", "002"):
        for number in ("01", "02"):
            shutil.copy(
                dataset(f"cfp/Data/Images/{subject}/frontal/{number}.jpg"), folder / f"{subject}_{number}.jpg"
            )
    names = sorted(path.name for path in folder.iterdir())
    pd.DataFrame({"path": names, "subject": list("aabb")}).to_csv(folder / "list.csv", index=False)
    source, pattern = (folder / "list.csv", None) if listed == "manifest" else (folder, "{subject}_{n}.jpg")
    dfr.extract(source, tmp_path / "s.zarr", pattern=pattern)
    assert "Seen in training: the pipeline was fitted on cfp" in str(dfr.evaluate(tmp_path / "s.zarr"))
