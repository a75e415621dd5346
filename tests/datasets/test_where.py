from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfr.datasets.where import select
from dfr.errors import UsageError

TABLE = pd.DataFrame(
    {
        "subject": ["007", "7", "NA", "Ann Lee", "yaw"],
        "yaw": [-60, -10, np.nan, 10.5, 60],
        "label_pitch": [0, 0, 15, 15, 30],
        "camera": ["05_1", "11_0", "05_1", "24_0", "05_1"],
        "take": ["01", "9", "10", "", "011"],
        "status": [1, 1, 2, 1, 1],
        "hair colour": ["red", "", "red", "black", "black"],
    }
)


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("subject == 007", [0]),
        ("subject = 7", [1]),
        ("subject == 'yaw'", [4]),
        ('Subject in (NA, "Ann Lee")', [2, 3]),
        ("camera not in [05_1]", [1, 3]),
        ("abs(yaw) <= 45", [1, 3]),
        ("-45 <= yaw < 60", [1, 3]),
        ("yaw>0 or yaw<0 and camera==05_1", [0, 3, 4]),
        ("not (yaw > 0 OR status != ok)", [0, 1]),
        ("status == no_face", [2]),
        ("take > 9", [2, 4]),
        ("subject < B", [0, 1, 3]),
        ("pitch >= 15", [2, 3, 4]),
        ("yaw > label_pitch", [4]),
        ("`hair colour` == ''", [1]),
    ],
)
def test_conditions(where, rows):
    assert select(TABLE, where).tolist() == rows
    assert select(TABLE.to_xarray(), where, limit=1).tolist() == rows[:1]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("jaw > 3", "no column 'jaw'. The columns are subject, yaw"),
        ("yaw > left", "yaw holds numbers, not 'left'"),
        ("status == fine", "pending, ok, no_face"),
        ("yaw > 1 & yaw < 9", "join tests with `and`"),
        ("subject == Ann Lee", "did not expect 'Lee'"),
        ("subject > 5", "cannot be ordered"),
        ("yaw == camera", "not both text"),
        ("abs(camera) > 1", "needs a column of numbers"),
        ("", "expected a column"),
        ("(" * 500, "nested too deeply"),
        ("print(1)", "expected a comparison"),
    ],
)
def test_mistakes_are_named(where, message):
    with pytest.raises(UsageError, match=message):
        select(TABLE, where)


@given(st.lists(st.sampled_from("yaw camera abs ( ) , in not and or == < 1 x ' `".split())))  # noqa: SIM905
def test_any_condition_gives_rows_or_a_usage_error(words):
    with suppress(UsageError):
        assert set(select(TABLE, " ".join(words))) <= set(range(5))
