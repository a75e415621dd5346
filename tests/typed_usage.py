"""A user's program, which mypy checks with the source and nobody runs.

Each `type: ignore` marks a mistake that mypy must find, since it reports an ignore that is not needed.
"""

from pathlib import Path
from typing import assert_type

import numpy as np
import xarray as xr

import dfr
from dfr.evaluation.comparison import Comparison
from dfr.evaluation.result import Evaluation


def results_have_their_types(run: Path) -> None:
    faces = assert_type(dfr.open(run), xr.Dataset)
    result = assert_type(dfr.evaluate(faces, by="subject", yaw_edges=[-45, 0, 45]), Evaluation)
    assert_type(dfr.evaluate({"changed": faces, "stored": run}, fusion="vote"), Comparison)
    assert_type(dfr.evaluate(["first", "second"]), Comparison)
    assert_type(dfr.run("photos", run, limit=9), Evaluation)
    assert_type(dfr.run("photos", run, pipeline=["default", "sface"]), Comparison)
    dfr.plot.by_pose(result)
    assert_type(dfr.similarity(faces, run), xr.DataArray)
    assert_type(dfr.match(faces, out="matches.zarr"), xr.Dataset)
    assert_type(dfr.compare(np.zeros((9, 9, 3)), "a.jpg").match, bool | None)
    assert_type(dfr.search(faces, b"").searched, int)
    assert_type(dfr.forget(run, subject="a").rows, list[int])
    assert_type(dfr.check(run).ok, bool)
    assert_type(dfr.Status.OK.value + 1, int)


def mistakes_are_found(run: Path) -> None:
    dfr.evalute(run)  # type: ignore[attr-defined]
    dfr.plot.rock(run)  # type: ignore[attr-defined]
    dfr.evaluate(run, fmr="1%")  # type: ignore[call-overload]
    dfr.extract("photos", run, prun=True)  # type: ignore[call-arg]
    dfr.export("crops", run, "crops", size="large")  # type: ignore[arg-type]
    dfr.info(7)  # type: ignore[arg-type]
    dfr.search(run, "a.jpg", pipeline=7)  # type: ignore[arg-type]
    dfr.demo(prune="yes")  # type: ignore[arg-type]
    dfr.dashboard(run, prot=80)  # type: ignore[call-arg]
