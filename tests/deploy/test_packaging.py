"""What an installation gets. `make demo-wheel` and `make demo-lowest` try it for real."""

import re
import shlex
import subprocess
import sys
import tomllib

from packaging.requirements import Requirement
from support import REPOSITORY, program

import dfr
from dfr.cli.commands import demo

SETTINGS = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
EXTRAS = SETTINGS["project"]["optional-dependencies"]
INSTALLED = [Requirement(line) for line in SETTINGS["project"]["dependencies"] + EXTRAS["dashboard"]]


def planned(target):
    command = [program("make"), "--dry-run", "--always-make", "--no-print-directory", target]
    return subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=True).stdout


def test_demo_lowest_pins_every_dependency_to_its_lower_bound():
    command = re.search(r"^(grep .*) > ", planned("demo-lowest"), re.MULTILINE)[1]
    pins = subprocess.run(command, shell=True, cwd=REPOSITORY, capture_output=True, text=True).stdout.split()
    for needed in INSTALLED:
        (lowest,) = [bound.version for bound in needed.specifier if bound.operator == ">="]
        assert f"{needed.name}=={lowest}" in pins


def test_every_extra_that_a_message_or_page_names_exists():
    files = [*REPOSITORY.glob("dfr/**/*.py"), *REPOSITORY.glob("docs/*.md"), REPOSITORY / "README.md"]
    named = [re.findall(r"""['"](?:dfr|\.)\[([a-z0-9,]+)\]""", file.read_text()) for file in files]
    assert (
        {"cuda", "torch"}
        <= {name for each in named for names in each for name in names.split(",")}
        <= {*EXTRAS}
    )


def test_streamlit_is_capped_and_the_gpl_encoder_is_left_out():
    needed = {each.name: each.specifier for each in INSTALLED}
    assert "<" in {bound.operator for bound in needed["streamlit"]}
    assert "pillow-heif" not in needed


def test_the_demo_ends_with_a_command_that_opens_the_dashboard(monkeypatch, cli):
    assert ".[dashboard]" in planned("demo")
    monkeypatch.setattr(dfr, "demo", lambda **_: "figures")
    monkeypatch.setenv("PATH", "")
    command = cli("demo", "--out", "my demo").out.splitlines()[-1].partition(": ")[2]
    assert shlex.split(command) == [sys.executable, "-m", "dfr", "dashboard", "my demo"]
    monkeypatch.setattr(demo, "find_spec", lambda _: None)
    assert "pip install '.[dashboard]'" in cli("demo").out
