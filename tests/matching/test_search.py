import json

import numpy as np
import pytest
from matching_support import COSINE, random_signatures, random_store
from numpy.testing import assert_allclose
from PIL import Image

import dfr
from dfr.errors import DfrError
from dfr.jobs.match import plan as match_plan
from dfr.jobs.search import Gallery, score_store
from dfr.matching.chance import WRONG_NAME_RATE, naming_threshold
from dfr.matching.people import score_people
from dfr.matching.tiles import score_tile
from dfr.matching.verdicts import Bounds, Conditions
from dfr.pipeline.bounds import pipeline_bounds
from dfr.pipeline.loading import load_pipeline
from dfr.store.reading import Store


def photo(rendered, person, number=2):
    return sorted(rendered.parent.glob(f"synthetic-00{person}/*.jpg"))[number]


@pytest.fixture
def group_photo(rendered, tmp_path):
    people = [np.asarray(Image.open(photo(rendered, person))) for person in (4, 2)]
    Image.fromarray(np.hstack(people)).save(tmp_path / "group.png")
    return tmp_path / "group.png"


def test_compare_gives_the_matchers_score_and_a_verdict(rendered, rendered_run, tmp_path, cli):
    store = Store(rendered_run)
    scores = dfr.match(store, out=tmp_path / "dense", dense=True)["score"].values
    paths = [rendered.parent / path for path in store["path"]]
    same = json.loads(cli("compare", paths[1], paths[2], "--json").out)
    assert same["score"] == pytest.approx(scores[1, 2], abs=1e-4)
    assert (same["match"], same["basis"], same["remedy"]) == (True, "shipped", None)
    assert same["different_below"] < store.scoring.threshold < same["threshold"]
    assert_allclose(same["faces"][1]["box"], store["box"][2], atol=0.51)
    other = dfr.compare(paths[2].read_bytes(), paths[7], threshold=same["score"])
    assert (other.match, other.false_match_rate) == (False, None)
    printed = cli("compare", paths[1], paths[2]).out
    assert printed.startswith("Same person") and "false match rate of 1% or less" in printed


def test_look_alikes_are_undecided_and_get_a_remedy(rendered, cli):
    """Rendered strangers score higher than many real people do with themselves."""
    answer = json.loads(cli("compare", photo(rendered, 1), photo(rendered, 2), "--json").out)
    assert answer["match"] is None and "--run" in answer["remedy"]


def test_compare_borrows_the_thresholds_that_search_and_the_explorer_use(rendered, rendered_run, cli):
    first, second = photo(rendered, 1), photo(rendered, 2)
    borrowed = json.loads(cli("compare", first, second, "--run", rendered_run, "--json").out)
    verdict = dfr.explore(rendered_run).pair(2, 7).verdict
    assert {name: borrowed[name] for name in vars(verdict)} == vars(verdict)
    assert dfr.search(rendered_run, first).threshold == verdict.threshold
    assert (
        "--upgrade"
        in cli("compare", first, second, "--run", rendered_run, "--pipeline", "prfs-lbp", status=1).err
    )


def test_compare_says_which_face_it_used(rendered, group_photo):
    assert "group.png: one of 2 faces, at x " in str(dfr.compare(group_photo, photo(rendered, 2)))


@pytest.mark.parametrize(
    ("name", "cause"), [("wall.png", "no face"), ("notes.jpg", "not an image"), ("gone.jpg", "No such file")]
)
def test_a_photo_without_a_face_is_an_error(rendered, tmp_path, cli, name, cause):
    Image.new("RGB", (200, 200), "grey").save(tmp_path / "wall.png")
    (tmp_path / "notes.jpg").write_text("some notes")
    printed = cli("compare", photo(rendered, 1), tmp_path / name, "--json", status=1)
    assert name in printed.err and cause in printed.err and not printed.out


def test_search_names_every_face_of_a_group(rendered_run, group_photo, cli):
    found = json.loads(cli("search", rendered_run, group_photo, "--every-face", "--top-k", 3, "--json").out)
    assert [face["person"]["name"] for face in found["faces"]] == ["synthetic-004", "synthetic-002"]
    assert [len(face["matches"]) for face in found["faces"]] == [3, 3]
    assert found["faces"][1]["matches"][0]["path"].startswith("synthetic-002/")
    assert found["faces"][0]["box"][2] <= found["faces"][1]["box"][0]


def test_someone_who_is_not_enrolled_is_unknown(rendered, rendered_run):
    known = dfr.search(rendered_run, photo(rendered, 3))
    assert known.answers[0].name == "synthetic-003"
    stranger = dfr.search(
        rendered_run, photo(rendered, 3), where="subject != 'synthetic-003'", threshold=known.answers[0].score
    )
    assert (stranger.answers[0].name, stranger.searched) == (None, 25)
    assert "unknown. The nearest person" in str(stranger)


def test_strangers_stay_unknown_among_photos_that_all_look_alike(rendered, rendered_run):
    """Many pairs of rendered strangers pass the threshold that was calibrated on real photos."""
    photos = {f"synthetic-00{person}": photo(rendered, person) for person in range(1, 7)}
    assert [dfr.search(rendered_run, file).answers[0].name for file in photos.values()] == list(photos)
    strangers = [
        dfr.search(rendered_run, file, where=f"subject != '{name}'") for name, file in photos.items()
    ]
    assert [found.answers[0].name for found in strangers] == [None] * 6
    assert not any(found.matches["match"].any() for found in strangers)
    assert sum(found.answers[0].score >= Store(rendered_run).scoring.threshold for found in strangers) >= 5


@pytest.mark.parametrize("others", [[], [np.nan], [-9.0], [-9.0] * 20])
def test_too_few_other_people_leave_the_calibrated_threshold(others):
    assert naming_threshold(-3.0, 0.01, np.array(others), comparisons=1) == -3.0


def test_another_pipeline_is_refused(rendered, rendered_run):
    with pytest.raises(DfrError, match="--upgrade"):
        dfr.search(rendered_run, photo(rendered, 1), pipeline="prfs-lbp")


@pytest.mark.parametrize("fusion", ["mean", "max"])
def test_a_search_in_blocks_agrees_with_scoring_everyone(tmp_path, monkeypatch, fusion):
    monkeypatch.setattr(match_plan, "BLOCK_FACES", 64)
    people = np.arange(120) % 40
    store, gallery = random_store(tmp_path / "store", 120, people=people)
    faces, rows = random_signatures(COSINE, 3, people=[39, 5, 17]), np.arange(120)
    scores = score_store(store, rows, faces)
    assert_allclose(scores, score_tile(COSINE, faces, gallery), atol=1e-6)
    enrolled = Gallery(store, rows, Bounds.chosen(0.1))
    answers = [enrolled.name(faces[[n]], Conditions(faces.yaw[n], 1), scores[n], fusion) for n in range(3)]
    assert [answer.name for answer in answers] == ["p39", "p5", "p17"]
    expected = np.nanmax(score_people(COSINE, faces, gallery, people, fusion), axis=1)
    assert_allclose([answer.score for answer in answers], expected, atol=1e-6)


def test_the_naming_threshold_holds_the_rate_of_wrong_names_as_a_gallery_grows():
    strangers = np.random.default_rng(0).laplace(0.1, 0.05, (4000, 1000))
    threshold = np.quantile(strangers, 0.999)
    assert naming_threshold(threshold, 0.001, strangers[0], comparisons=5) == threshold
    named = strangers.max(axis=1) >= naming_threshold(threshold, 0.001, strangers[0], comparisons=1000)
    assert named.mean() == pytest.approx(WRONG_NAME_RATE, rel=0.5)


def test_a_fitted_folder_judges_by_its_own_photos_and_only_their_poses(rendered, tmp_path):
    fitted = dfr.fit(rendered, tmp_path / "own", threshold_only=True, false_match_rate=0.1, workers=1)
    same, other = (dfr.compare(photo(rendered, 1), photo(rendered, n, 1), pipeline=fitted) for n in (1, 2))
    assert (same.match, same.basis, same.false_match_rate) == (True, "fitted", 0.1)
    assert other.threshold == pytest.approx(fitted.frontal_threshold, abs=1e-4) and not other.match
    unseen = pipeline_bounds(load_pipeline(fitted)).judge(0.9, Conditions(80, 1), Conditions(80, 1))
    assert unseen.match is None and "No threshold was measured" in unseen.reason


def test_an_embeddings_score_rests_on_the_regions_that_it_reads(rendered, tmp_path):
    def upper_left(images, masks):
        corner = images[:, 25:42, 30:54, 0].reshape(len(images), -1).astype(float)
        return corner - corner.mean(axis=1, keepdims=True)

    pipeline = {
        "image": {"method": "five-point"},
        "parts": {"corner": {"descriptor": {"method": "python", "function": upper_left}}},
    }
    dfr.extract(rendered, tmp_path / "store", pipeline=pipeline, limit=3, workers=1)
    pair = dfr.explore(tmp_path / "store", pipeline=pipeline).pair(1, 2, regions=True)
    assert pair.patches.query("abs(contribution) > 1e-4")["patch"].tolist() == [5]
    assert "Probe, cropped" in pair.pictures()
