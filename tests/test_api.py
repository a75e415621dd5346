"""Every public name is typed for editors and mypy, and every verb's example runs.

`typed_usage.py` holds the types that mypy must infer, and is checked with the source.
"""

import ast
import doctest
import inspect
import re
import subprocess
import sys
from pathlib import Path
from pkgutil import iter_modules, resolve_name
from typing import Any, get_args

import pytest
from support import REPOSITORY

import dfr
import dfr.verbs
from dfr import keywords
from dfr.evaluation.options import Options
from dfr.jobs.extract.plan import Choices
from dfr.verbs.export import KINDS

VERBS = sorted(module.name for module in iter_modules(dfr.verbs.__path__))


def test_type_checkers_see_each_verb_and_no_catch_all():
    module = ast.parse(Path(dfr.__file__).read_text("utf-8"))
    (branch,) = (node for node in module.body if isinstance(node, ast.If))
    assert sorted(node.names[0].name for node in branch.body) == sorted([*VERBS, "plot"])
    assert sorted(dfr.__all__) == sorted([*VERBS, "plot", "DfrError", "Status", "UsageError"])


def test_importing_dfr_loads_no_library():
    code = "import sys, dfr; print(*(name for name in ('numpy', 'pandas', 'xarray') if name in sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", code], text=True).strip()


@pytest.mark.parametrize("name", VERBS)
def test_a_verb_is_annotated_without_any(name):
    verb = getattr(dfr, name)
    assert set(verb.__annotations__) == {*inspect.signature(verb).parameters, "return"}
    assert [key for key, annotation in verb.__annotations__.items() if annotation is Any] == []


@pytest.fixture
def example_names(rendered, own_run, tmp_path, monkeypatch):
    """Examples run in an empty folder, with `run` a run of the 30 rendered photos in the folder `photos`."""
    (folder := tmp_path / "examples").mkdir()
    monkeypatch.chdir(folder)
    return {"dfr": dfr, "run": own_run, "photos": rendered.parent}


@pytest.mark.parametrize("name", VERBS)
def test_a_verb_has_an_example_that_runs(name, example_names):
    example = doctest.DocTestParser().get_doctest(getattr(dfr, name).__doc__, example_names, name, None, None)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert attempted and not failed


@pytest.mark.filterwarnings("ignore::UserWarning")  # from to_zarr
def test_the_manuals_code_runs(own_run, monkeypatch):
    monkeypatch.chdir(own_run.parent)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/python.md").read_text("utf-8"), re.S):
        exec(block, names)
    assert names["scores"].shape == (12, 30)


def test_the_typed_options_are_the_real_ones():
    assert set(keywords.EvaluationOptions.__annotations__) == set(vars(Options()))
    assert set(keywords.ExtractionOptions.__annotations__) == set(Choices._fields) - {"sweep"}
    exports = (resolve_name(function) for function in KINDS.values())
    assert set(keywords.ExportOptions.__annotations__) == set().union(*map(keywords_of, exports))
    overloaded = {
        dfr.evaluate: keywords.EvaluateKeywords,
        dfr.run: keywords.RunKeywords,
        dfr.sweep: keywords.SweepKeywords,
    }
    for verb, typed in overloaded.items():
        (options,) = get_args(verb.__annotations__["options"])
        assert set(typed.__annotations__) == keywords_of(verb) - {"pipeline"} | set(options.__annotations__)


def keywords_of(function):
    parameters = inspect.signature(function).parameters
    return {name for name, parameter in parameters.items() if parameter.kind is parameter.KEYWORD_ONLY}
