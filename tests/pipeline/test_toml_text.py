import pytest

from dfr.errors import UsageError
from dfr.pipeline.reading import read_settings
from dfr.toml_text import parse_toml

TOO_MUCH = {
    "lists": "a = " + "[" * 5000 + "]" * 5000,
    "lists that parse": "a = " + "[" * 200 + "]" * 200,
    "inline tables": "a = " + "{a = " * 5000 + "1" + "}" * 5000,
    "dotted keys": "a." * 990 + "a = 1",
    "a header": "[" + "a." * 990 + "a]",
    "digits": "a = " + "9" * 5000,
}


@pytest.mark.parametrize("case", TOO_MUCH)
def test_a_pipeline_file_beyond_the_parsers_limits_gets_a_message(tmp_path, case):
    (tmp_path / "deep.toml").write_text(TOO_MUCH[case])
    with pytest.raises(UsageError, match=r"deep\.toml .*(nested more than 32 deep|digits)"):
        read_settings(tmp_path / "deep.toml")


def test_ordinary_nesting_is_kept():
    assert parse_toml("[a.b]\nc = [[1], {d = 'e'}]") == {"a": {"b": {"c": [[1], {"d": "e"}]}}}
