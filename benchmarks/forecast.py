"""A sweep's forecast beside real photos of the same people, and the time that a turned view takes.

python benchmarks/forecast.py ../shared/data --work WORK sface.onnx mobileface.onnx dlib.onnx

Each person gives frontal photos to the sweep. Their real turned photos are scored against the photo that the
sweep enrolled. The sweep renders the median angles that dfr estimates in each group of real photos, since
Pointing'04's labels overstate the head's turn, and the other sets have none.
"""

import argparse
import json
import re
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd

import dfr
from dfr.datasets.sweeps import checked_axes
from dfr.evaluation.result import Evaluation
from dfr.execution.choice import Execution
from dfr.jobs.extract.job import Target, extract_stores
from dfr.jobs.extract.plan import Choices
from dfr.store.reading import Store

_FRONT = 0  # the group of the photos that the sweep gets


def pointing(data: Path, angle: str) -> pd.DataFrame:
    """Real photos at each pan, within 15° of tilt; or at each tilt, within 15° of pan."""
    files = sorted(data.glob("pointing04/*/person*.jpg"))
    fields = [re.fullmatch(r"person(\d\d)(\d)\d\d([+-]\d+)([+-]\d+)", file.stem).groups() for file in files]
    table = pd.DataFrame(fields, columns=["subject", "sitting", "tilt", "pan"]).astype(int).assign(path=files)
    own, other = (table.pan, table.tilt) if angle == "yaw" else (table.tilt, table.pan)
    is_front = (own == 0) & (other == 0)
    table = table.assign(group=own.abs() if angle == "yaw" else own, across=other)
    return table[is_front | ((own != 0) & (other.abs() <= 15) & (table.tilt.abs() < 90))]


def cfp(data: Path, _angle: str) -> pd.DataFrame:
    files = [
        *data.glob("cfp/Data/Images/*/frontal/0[123].jpg"),
        *data.glob("cfp/Data/Images/*/profile/*.jpg"),
    ]
    rows = [(file, file.parts[-3], str(file), 90 * (file.parts[-2] == "profile")) for file in sorted(files)]
    return pd.DataFrame(rows, columns=["path", "subject", "sitting", "group"]).assign(across=0)


def london(data: Path, _angle: str) -> pd.DataFrame:
    """All of a person's photos are of one sitting, so the expression stands in for it."""
    table = pd.read_csv(data / "london/manifest.csv", dtype=str)
    group = np.select([table.view == "front", table.view.str.endswith("profile")], [_FRONT, 90], 45)
    paths = [data / "london" / path for path in table.path]
    return table.assign(path=paths, sitting=table.expression, group=group, across=0)


SETS = {
    "pointing04": (pointing, "yaw"),
    "pointing04-pitch": (pointing, "pitch"),
    "cfp": (cfp, "yaw"),
    "london": (london, "yaw"),
}


def compare_set(
    name: str, data: Path, work: Path, pipelines: list[Path], workers: int | None
) -> pd.DataFrame:
    listing, angle = SETS[name]
    other, folder = "pitch" if angle == "yaw" else "yaw", work / name
    folder.mkdir(parents=True, exist_ok=True)
    photos = listing(data, angle)[["path", "subject", "sitting", "group", "across"]].reset_index(drop=True)
    photos.to_csv(folder / "all.csv", index=False)
    photos[photos.group == _FRONT].to_csv(folder / "frontal.csv", index=False)
    stores = [folder / f"{each.stem}.zarr" for each in pipelines]
    execution = Execution.of(workers, None)
    extract_stores(
        folder / "all.csv", list(map(Target, stores, pipelines, strict=True)), Choices(), execution
    )

    poses = dfr.open(stores[0])[["yaw", "pitch"]].to_dataframe().reset_index(drop=True)
    turned = photos.group != _FRONT
    seen = poses[angle].abs() if angle == "yaw" else poses[angle]
    main = seen.groupby(photos.group).transform("median").round()
    across = poses[other].where(turned).groupby(photos.across).transform("median").round()
    angles = np.unique(main[turned])
    grid = {angle: np.r_[angles, -angles] if angle == "yaw" else angles, other: np.unique(across[turned])}
    sweeps = [folder / f"{each.stem}-sweep.zarr" for each in pipelines]
    choices = Choices(sweep=checked_axes({"yaws": grid["yaw"], "pitches": grid["pitch"]}))
    extract_stores(
        folder / "frontal.csv", list(map(Target, sweeps, pipelines, strict=True)), choices, execution
    )

    protocol = folder / "real.toml"
    protocol.write_text('gallery = "gallery == 1"\nprobes = "probe == 1"\n')
    found = []
    for pipeline, store, sweep in zip(pipelines, stores, sweeps, strict=True):
        views = dfr.open(sweep)
        forecast = dfr.evaluate(views, "sweep", absolute_yaw=True, fresh=True)
        gallery = photos.path.astype(str).isin(views.path.values[views.enrolled.values])
        enrolled_sitting = photos.subject.map(photos[gallery].set_index("subject").sitting)
        labels = {
            "gallery": gallery,
            "probe": turned & enrolled_sitting.notna() & (photos.sitting != enrolled_sitting),
            f"label_{angle}": main.where(turned, 0),
            f"label_{other}": across.where(turned, 0),
        }
        faces = dfr.open(store).assign({key: ("image", each.to_numpy(float)) for key, each in labels.items()})
        real = dfr.evaluate(faces, protocol, **vars(forecast.options))
        sides = {"real": real, "forecast": forecast, "one photo": _against_themselves(views)}
        table = pd.DataFrame({side: _accepted(result, angle) for side, result in sides.items()})
        table["±"] = _error_of_difference(real, forecast, angle)
        found.append(table.rename_axis("angle").reset_index().assign(set=name, network=pipeline.stem))
    return pd.concat(found)


def _against_themselves(views) -> Evaluation:
    """The forecast with one photo per person, which dfr refuses: each view's own photo is enrolled."""
    parents = pd.Series(views.turned_from.values)
    first = parents.where(parents >= 0).groupby(views.subject.values).transform("min")
    alone = views.assign(
        enrolled=("image", (views.image.values == first).to_numpy()),
        turned=("image", (parents == first).to_numpy()),
    )
    return dfr.evaluate(alone, "sweep", absolute_yaw=True, fresh=True)


def _accepted(result: Evaluation, angle: str) -> pd.Series:
    return 100 * (1 - result.rates(angle, metrics=["frr"]).set_index(angle)["value"])


def _error_of_difference(real: Evaluation, forecast: Evaluation, angle: str) -> pd.Series:
    """The standard error, over people, of the forecast minus the real rate."""
    ours, theirs = (
        each.rates(angle, "probe_subject", metrics=["frr"]).set_index([angle, "probe_subject"])["value"]
        for each in (forecast, real)
    )
    return 100 * (ours - theirs).groupby(angle).sem()


def mean_colours(crops: np.ndarray, _masks: np.ndarray) -> np.ndarray:
    return crops[:, ::16, ::16].mean(axis=1).reshape(len(crops), -1)


def time_views(data: Path, work: Path) -> np.ndarray:
    """Processor seconds per view: from the photo's file to the store, with no network; and to draw it."""
    descriptor = {"method": "python", "function": mean_colours}
    pipeline = {"image": {"method": "five-point"}, "parts": {"colours": {"descriptor": descriptor}}}
    shutil.rmtree(store := work / "timed.zarr", ignore_errors=True)

    def extract(**grid: tuple[float, ...]) -> float:
        started, choices = time.process_time(), Choices(where="view == 'front'", limit=40, sweep=grid)
        extract_stores(
            data / "london/manifest.csv", [Target(store, pipeline)], choices, Execution.of(1, None)
        )
        return time.process_time() - started

    extract(yaws=(1.0,), pitches=(1.0,))  # finds the faces, and compiles the kernels
    seconds = extract(yaws=tuple(range(-90, 91, 15)), pitches=(-30, -15, 0, 15, 30))
    rows = np.flatnonzero(dfr.open(store).turned)
    origins, started = Store(store).origins(rows), time.process_time()
    for origin in origins:
        origin.picture()
    return np.array([seconds, time.process_time() - started]) / len(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=lambda name: Path(name).resolve())
    parser.add_argument("models", type=Path, nargs="*", help="ONNX files; without any, only the time")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--workers", type=int)
    args = parser.parse_intermixed_args()
    args.work.mkdir(parents=True, exist_ok=True)
    if not args.models:
        whole, drawing = 1000 * time_views(args.data, args.work)
        print(f"{whole:.1f} ms of processor time per view, of which {drawing:.1f} ms to draw it")
        return
    pipelines = [args.work / f"{model.stem}.toml" for model in args.models]
    for pipeline, model in zip(pipelines, args.models, strict=True):
        file = json.dumps(str(model.resolve()))
        pipeline.write_text(f'extends = "arcface"\nparts.embedding.descriptor.model = {file}\n')
    table = pd.concat(
        [compare_set(name, args.data, args.work, pipelines, args.workers) for name in args.sets]
    )
    table = table.assign(error=table["forecast"] - table["real"]).set_index(["set", "angle", "network"])
    print(table[["real", "forecast", "error", "±", "one photo"]].sort_index().round(1).to_string())
    size = table["error"].abs()
    within = f"{(size <= 6).sum()} of {len(size)} within 6 points, {(size <= 3).sum()} within 3"
    print(f"Error: mean {size.mean():.1f}, largest {size.max():.1f}; {within}")
    print(table.groupby(["set", "network"])[["real", "forecast", "one photo"]].mean().round(1).to_string())


if __name__ == "__main__":
    main()
