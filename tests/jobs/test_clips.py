import shutil
from unittest.mock import Mock

import cv2
import numpy as np
import pandas as pd
import pytest
from store_support import files_of, statuses
from video_support import frames_of, write_clip

import dfr
from dfr.errors import DfrError
from dfr.evaluation import verification
from dfr.faces.crops import Window
from dfr.jobs.extract import clips
from dfr.jobs.strangers import sample_of
from dfr.pipeline.tracking import Frame, Tracker, _Sighting
from dfr.store.reading import Store

PEOPLE = {"ann": 1, "bob": 2, "cat": 3}


@pytest.fixture(scope="module")
def filmed(rendered, tmp_path_factory):
    """A run of three people, each with a photo and a clip that lingers on its last pose."""
    folder = tmp_path_factory.mktemp("filmed")
    for name, person in PEOPLE.items():
        frames = frames_of(rendered.parent, person)
        write_clip(folder / "photos" / name / "turn.mp4", [*frames[::2], frames[4], frames[4]])
        cv2.imwrite(str(folder / "photos" / name / "id.jpg"), frames[1])
    dfr.run(folder / "photos", folder / "run")
    return folder


@pytest.fixture
def own(filmed, tmp_path):
    """Copies of the photos and of the store, whose source is still the original."""
    photos = shutil.copytree(filmed / "photos", tmp_path / "photos")
    return photos, shutil.copytree(filmed / "run/signatures.zarr", tmp_path / "s.zarr")


@pytest.fixture
def watched(monkeypatch):
    """Grows by one for each clip whose frames are chosen."""
    calls, watch = [], Tracker.watch
    monkeypatch.setattr(Tracker, "watch", lambda *arguments: watch(*calls.append(1) or arguments))
    return calls


def rows_of(store):
    table = Store(store).table()
    return table[table.path != ""].set_index("path", drop=False)


def test_a_clip_gives_a_row_for_each_pose_with_its_file_and_time(filmed, rendered):
    store = Store(filmed / "run")
    frames = store.table().query("subject == 'bob' and frame_time >= 0")
    assert frames.path.tolist() == [f"bob/turn.mp4#t={time:.3f}" for time in frames.frame_time]
    assert frames.yaw.tolist() == pytest.approx([-30, 0, 30], abs=8)
    shown = store.picture(frames.index[1]).pixels()
    assert np.abs(shown[..., ::-1] - frames_of(rendered.parent, 2)[2].astype(int)).mean() < 4
    assert dfr.explore(filmed / "run").face(frames.index[1]).absent == []


def test_frames_of_one_clip_never_meet(filmed, monkeypatch, tmp_path):
    run = filmed / "run"
    clip = Store(run).table().path.str.partition("#")[0].to_numpy()
    apart = clip[:, None] != clip
    searches = dfr.evaluate(run).trials.searches
    assert {path[-6:] for path in clip[searches.reference]} == {"id.jpg"} and len(searches) == 9

    pairs = dfr.evaluate(run, "all-pairs").trials.comparisons
    assert apart[pairs.probe, pairs.reference].all() and len(pairs) == apart.sum() // 2
    monkeypatch.setattr(verification, "MOST_PAIRS", 1)
    counted = dfr.evaluate(run, "all-pairs").trials.comparisons
    assert counted.groupby("mated")["count"].sum().tolist() == pairs.groupby("mated").size().tolist()

    found = dfr.open_matches(run)["index"].values
    assert all(apart[row, others[others >= 0]].all() for row, others in enumerate(found))
    assert np.array_equal(np.isfinite(dfr.match(run, out=tmp_path / "d.zarr", dense=True).score), apart)
    assert np.isfinite(sample_of(Store(run))._scores).sum() == apart.sum() // 2
    explorer = dfr.explore(run)
    assert explorer.pair(0, 1).verdict.match is None
    audit = dfr.audit(run, out=tmp_path / "audit")
    assert audit.duplicates.empty and audit.label_errors.empty


def test_imported_vectors_of_frames_never_meet(tmp_path):
    paths = [f"{name}/{file}" for name in PEOPLE for file in ("a.mp4#t=0.000", "a.mp4#t=1.000", "id.jpg")]
    table = pd.DataFrame({"path": paths, "subject": [path[:3] for path in paths]})
    dfr.from_embeddings(np.random.default_rng(0).normal(size=(9, 8)), table, out=tmp_path / "s.zarr")
    assert dfr.evaluate(tmp_path / "s.zarr", "all-pairs").trials.comparisons.mated.sum() == 2 * len(PEOPLE)


def test_a_clips_frames_stay_together_in_clusters(filmed, tmp_path):
    dfr.cluster(filmed / "run", out=tmp_path / "people.csv", where="frame_time >= 0")
    found = pd.read_csv(tmp_path / "people.csv")
    assert found.groupby("subject").subject_before.agg(tuple).tolist() == [(name,) * 3 for name in PEOPLE]


def test_a_frame_is_compared_like_a_photo(filmed):
    folder = filmed / "photos/ann"
    assert dfr.compare(folder / "turn.mp4#t=0.1", folder / "id.jpg").match
    with pytest.raises(DfrError, match="Name a frame by its time"):
        dfr.compare(folder / "turn.mp4", folder / "id.jpg")


def test_one_clip_of_each_person_is_no_test(filmed):
    with pytest.raises(DfrError, match="Frames of one clip are never compared"):
        dfr.evaluate(filmed / "run", "frontal-gallery", where="frame_time >= 0")
    with pytest.raises(DfrError, match="Frames of one clip are never compared"):
        dfr.evaluate(filmed / "run", "all-pairs", where="frame_time >= 0")


def test_a_listed_pair_within_a_clip_is_left_out(filmed, tmp_path):
    frame = "ann/turn.mp4#t=0.1"
    others = ["ann/turn.mp4#t=0.000", "ann/id.jpg", "bob/id.jpg"]
    pd.DataFrame({"reference": others, "probe": frame}).to_csv(file := tmp_path / "pairs.csv", index=False)
    trials = dfr.evaluate(filmed / "run", file).trials
    assert len(trials.comparisons) == 2 and "Left out: 1 pair of frames of one clip." in trials.notes
    file.write_text("reference,probe\nann/id.jpg,ann/turn.mp4\n")
    with pytest.raises(DfrError, match=r"Name one, such as 'ann/turn\.mp4#t="):
        dfr.evaluate(filmed / "run", file)


def test_clips_are_moved_changed_and_pruned_as_photos_are(own, rendered, watched, extracted):
    photos, store = own
    (photos / "ann/turn.mp4").rename(photos / "ann/walk.mp4")
    dfr.extract(photos, store)
    assert (watched, extracted) == ([], []) and "ann/walk.mp4#t=0.100" in rows_of(store).index
    before = files_of(store)
    dfr.extract(photos, store)
    assert files_of(store) == before

    write_clip(photos / "bob/turn.mp4", frames_of(rendered.parent, 2)[3:4])
    (photos / "cat/turn.mp4").unlink()
    dfr.extract(photos, store)
    assert rows_of(store).groupby("subject").size().to_dict() == {"ann": 4, "bob": 2, "cat": 4}
    assert (len(watched), len(extracted)) == (1, 1)
    dfr.extract(photos, store, prune=True)
    assert rows_of(store).query("subject == 'cat'").path.tolist() == ["cat/id.jpg"]


def test_a_forgotten_clip_stays_out_renamed_or_edited(own, rendered, watched):
    photos, store = own
    dfr.extract(photos, store)
    assert len(dfr.forget(store, path="ann/turn.mp4").rows) == 3
    shutil.copy(photos / "ann/turn.mp4", photos / "bob/copy.mp4")
    write_clip(photos / "ann/turn.mp4", frames_of(rendered.parent, 1))
    dfr.extract(photos, store)
    assert not watched and len(rows_of(store)) == 9
    assert not any(b"ann/turn" in data for data in files_of(store).values())


def test_an_interrupted_job_keeps_the_clips_that_it_has_watched(filmed, tmp_path, watched, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(clips, "CHECKPOINT_SECONDS", 0)
        patch.setattr("dfr.jobs.extract.job.plan_files", stop)
        dfr.extract(filmed / "photos", tmp_path / "s.zarr", where="subject == ann")
    resumed = dfr.extract(filmed / "photos", tmp_path / "s.zarr", where="subject == ann")
    assert len(watched) == 1 and list(statuses(resumed).values()) == ["ok"] * 4


def test_a_bad_clip_gets_a_status_and_keeps_the_frames_before_its_damage(rendered, tmp_path):
    whole = write_clip(tmp_path / "cut.avi", frames_of(rendered.parent, 1)[::2]).read_bytes()
    (tmp_path / "cut.avi").write_bytes(whole[: whole.index(b"00dc", len(whole) * 3 // 5)])
    write_clip(tmp_path / "wall.mkv", [np.full((64, 64, 3), 99, np.uint8)])
    (tmp_path / "empty.mov").touch()
    (tmp_path / "notes.mp4").write_text("ffconcat version 1.0\nfile cut.avi\n")
    for name in ("IMG_0001.MOV", "IMG_0001.JPG", "code.ts"):  # a Live Photo, and no video
        (tmp_path / name).touch()
    assert statuses(dfr.extract(tmp_path, tmp_path / "s.zarr")) == {
        "cut.avi#t=0.000": "ok",
        "cut.avi#t=0.100": "ok",
        "cut.avi": "damaged_image",
        "empty.mov": "empty_file",
        "notes.mp4": "not_an_image",
        "wall.mkv": "no_face",
        "IMG_0001.JPG": "empty_file",
    }


def test_an_exported_manifest_names_the_same_frames(filmed, tmp_path, watched):
    dfr.export("manifest", filmed / "run", out=tmp_path / "m.csv", where="subject == ann")
    again = dfr.extract(tmp_path / "m.csv", tmp_path / "s.zarr")
    assert again.yaw.values.tolist() == Store(filmed / "run").table().query("subject == 'ann'").yaw.tolist()
    assert not watched and np.count_nonzero(Store(tmp_path / "s.zarr").clips()) == 3


def test_the_subject_is_followed_while_a_larger_face_passes_in_front(rendered, tmp_path):
    subject, passer_by = frames_of(rendered.parent, 1), frames_of(rendered.parent, 4)[2]
    height, width = passer_by.shape[:2]
    mask = cv2.ellipse(
        np.zeros((height, width), np.uint8),
        (width // 2, height // 2),
        (width // 3, height // 2),
        0,
        0,
        360,
        1,
        -1,
    )
    frames = []
    for step in range(15):
        frame = cv2.copyMakeBorder(subject[step // 3], 0, 0, width, width, cv2.BORDER_REPLICATE)
        shift = np.float32([[1.2, 0, (step - 2.3) * width / 5], [0, 1.2, -0.1 * height]])
        other, inside = (cv2.warpAffine(each, shift, (3 * width, height)) for each in (passer_by, mask))
        frames.append(np.where(inside[..., None] & (2 <= step <= 12), other, frame))
    found = dfr.extract(write_clip(tmp_path / "hall.mp4", frames), tmp_path / "s.zarr")
    assert found.box.values[:, ::2].mean(axis=1) == pytest.approx(1.5 * width, abs=width / 6)
    assert found.frame_time.min() < 0.3 and found.frame_time.max() > 1.1
    assert not ((found.frame_time > 0.55) & (found.frame_time < 0.85)).any()


def test_after_a_cut_the_subject_is_found_again_and_a_stranger_is_not_taken_for_them(rendered, tmp_path):
    subject, stranger = frames_of(rendered.parent, 1), frames_of(rendered.parent, 4)
    frames = [*subject[:3], subject[2], stranger[3], stranger[3], *subject[2:]]
    found = dfr.extract(write_clip(tmp_path / "cuts.mp4", frames), tmp_path / "s.zarr")
    assert not {0.4, 0.5} & set(found.frame_time.values)
    assert found.yaw.values == pytest.approx([-30, -15, 0, 15, 30], abs=8)


def test_a_passer_by_does_not_take_over_the_track_of_a_face_that_they_hide():
    tracker, found = Tracker(Mock()), Mock(pose=(0, 0, 0))
    for step, places in enumerate([[300, 140], [300, 180], [220], [260], [300], [340]]):
        frame = Frame(100 * step, ())
        seen = [_Sighting(frame, found, Window(x, 0, 100, 0), 1, np.ones(1)) for x in places]
        tracker._link(seen, frame.time)
    assert tracker._tracks[0].end == 100
