import pytest
from support import dataset

from dfr.training.corpus import ROTATIONS, held_out, public_photos, same_people, scored_in


def test_a_person_is_known_under_another_spelling_and_a_namesake_is_not():
    people = {
        "1": "Ada Lovelace",
        "2": "Charles Babage",
        "3": "Mary Fairfax",
        "4": "John Herschel Jr",
        "5": "Ada",
    }
    others = ["Ada_Lovelace", "Charles_Babbage", "Mary_Fairfax-Somerville", "John_Herschel_Jr"]
    strangers = ["John_Herschel", "Carla_Babage", "Mary_Anning"]
    assert same_people(people, others + strangers) == dict(zip(others, "1234", strict=True))


@pytest.fixture(scope="module")
def photos():
    dataset("lfw"), dataset("pointing04")
    return public_photos(dataset("cfp").parent)


def test_no_rotation_learns_from_a_person_whom_it_scores_in_any_dataset(photos):
    assert (photos.groupby("person").dataset.nunique() == 2).sum() >= 50
    for rotation in range(ROTATIONS):
        assert set(photos.person[scored_in(photos, rotation)]).isdisjoint(
            photos.person[~held_out(photos, rotation)]
        )
    assert not held_out(photos, None).any()


def test_each_photo_of_a_fold_is_scored_once(photos):
    times = sum(scored_in(photos, rotation).astype(int) for rotation in range(ROTATIONS))
    assert (times == (photos.fold > 0)).all()
