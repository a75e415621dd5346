"""Clips made from Pointing'04's photos against the photos themselves.

    python benchmarks/video.py DATA WORK [--model FILE] [--ffmpeg PROGRAM] [--crossing]

Each person's second series becomes one clip, in which the head sweeps to and fro, and their frontal photo of
the first series is enrolled. Rates are given under Pointing'04's protocol, by the labels of the photo that
each frame shows, and then for all probes by estimated pose. With --crossing, another person's head passes in
front three times.
"""

import argparse
import re
import shutil
import subprocess
import time
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

import dfr

RATE, FRAMES_PER_PHOTO, MARGIN = 10, 2, 128


def photos_of(folder: Path, series: int) -> dict[tuple[int, int], Path]:
    """By tilt and pan, in the order of a head that sweeps to and fro."""
    named = {
        (int(found[1]), int(found[2])): file
        for file in folder.glob(f"person??{series}*.jpg")
        if (found := re.search(r"([+-]\d+)([+-]\d+)", file.name))
    }
    tilts = sorted({tilt for tilt, _ in named})
    return {
        pose: named[pose] for pose in sorted(named, key=lambda p: (p[0], p[1] * (-1) ** tilts.index(p[0])))
    }


def with_passer_by(frame: np.ndarray, other: np.ndarray, number: int) -> np.ndarray:
    """A wider picture, which the other's head and neck cross in 20 frames out of every 62."""
    wide = cv2.copyMakeBorder(frame, 0, 0, MARGIN, MARGIN, cv2.BORDER_REPLICATE)
    if (step := number % 62 - 20) in range(20):
        mask = cv2.ellipse(np.zeros(other.shape[:2], np.uint8), (192, 160), (85, 140), 0, 0, 360, 255, -1)
        shift = np.float32([[1, 0, -260 + 40 * step], [0, 1, 0]])
        head, mask = (cv2.warpAffine(each, shift, wide.shape[1::-1]) for each in (other, mask))
        wide[mask > 0] = head[mask > 0]
    return wide


def write_clip(frames: list[np.ndarray], file: Path, ffmpeg: str | None) -> None:
    """H.264 at FFmpeg's usual quality, or else the MPEG-4 that OpenCV can write."""
    height, width = frames[0].shape[:2]
    if ffmpeg:
        options = (
            f"-v error -y -f rawvideo -pix_fmt bgr24 -s {width}x{height} -r {RATE} -i - -pix_fmt yuv420p"
        )
        subprocess.run([ffmpeg, *options.split(), file], input=np.array(frames).tobytes(), check=True)
        return
    writer = cv2.VideoWriter(str(file), cv2.VideoWriter.fourcc(*"mp4v"), RATE, (width, height))
    for frame in frames:
        writer.write(frame)
    writer.release()


def build(data: Path, work: Path, ffmpeg: str | None, crossing: bool) -> None:
    people = sorted((data / "pointing04").glob("Person*"))
    for person, other in zip(people, people[1:] + people[:1], strict=True):
        series, passer_by = photos_of(person, 2), cv2.imread(str(photos_of(other, 2)[0, 15]))
        for kind in ("photos", "clips"):
            (work / kind / person.name).mkdir(parents=True)
            shutil.copy(photos_of(person, 1)[0, 0], work / kind / person.name / "id.jpg")
        for number, file in enumerate(series.values()):
            shutil.copy(file, work / "photos" / person.name / f"{number:02}.jpg")
        frames = [cv2.imread(str(file)) for file in series.values() for _ in range(FRAMES_PER_PHOTO)]
        if crossing:
            frames = [with_passer_by(frame, passer_by, number) for number, frame in enumerate(frames)]
        write_clip(frames, work / "clips" / person.name / "turn.mp4", ffmpeg)


def count_strays(work: Path, name: str, crossing: bool) -> str:
    """A frame's face should be where it is in the photo that the frame was made from."""
    photos, clips = (dfr.open(work / f"{kind}-{name}.zarr") for kind in ("photos", "clips"))
    places = dict(zip(photos.path.values, photos.landmarks.values.mean(axis=1), strict=True))
    frames = clips.isel(image=(clips.frame_time >= 0).values)
    numbers = np.rint(frames.frame_time.values * RATE).astype(int) // FRAMES_PER_PHOTO
    expected = [
        places[f"photos/{who}/{n:02}.jpg"] for who, n in zip(frames.subject.values, numbers, strict=True)
    ]
    shifts = np.linalg.norm(frames.landmarks.values.mean(axis=1) - (MARGIN * crossing, 0) - expected, axis=1)
    return f"{(shifts > frames.face_size.values / 3).sum()} of {len(shifts)}"


def with_labels(store: Path, poses: list[tuple[int, int]]) -> Path:
    """A copy of the store in which each probe has the pan and tilt of its photo."""
    table = dfr.open(store)[["path", "subject", "enrolled"]].to_dataframe()
    times = table["path"].str.extract(r"#t=(.*)")[0].astype(float)
    numbers = table["path"].str.extract(r"/(\d+)\.jpg")[0].astype(float)
    numbers = numbers.fillna((times * RATE).round() // FRAMES_PER_PHOTO)
    table[["pitch", "yaw"]] = pd.DataFrame(poses).reindex(numbers).fillna(0).to_numpy()
    shutil.rmtree(out := store.with_suffix(".labelled.zarr"), ignore_errors=True)
    dfr.from_embeddings(store, table.assign(path=f"{store.parent.resolve()}/" + table["path"]), out=out)
    return out


def side_by_side(results: dict, by: str, metric: str) -> pd.DataFrame:
    """In per cent, for the bins in which the photos give enough trials."""
    photos, clips = (results[kind].rates(by, metrics=metric).set_index(by) for kind in ("photos", "clips"))
    table = (
        photos[photos["trials"] >= 30]
        .dropna(subset=f"{by}_from")[["value", "low", "high"]]
        .assign(clips=clips["value"])
    )
    table = (100 * table.rename(columns={"value": "photos"})).round(1)
    return table.assign(within=table["clips"].between(table["low"], table["high"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--ffmpeg")
    parser.add_argument("--crossing", action="store_true")
    given = parser.parse_args()
    if not (given.work / "clips").exists():
        build(given.data, given.work, given.ffmpeg, given.crossing)
    (protocol := given.work / "id.toml").write_text('gallery = "enrolled == 1"')
    (published := given.work / "published.toml").write_text(
        'gallery = "enrolled == 1"\nprobes = "abs(label_pitch) <= 30"'
    )
    poses = list(photos_of(min((given.data / "pointing04").glob("Person*")), 2))
    labelled, estimated, name = {}, {}, Path(given.model or "default").stem
    for kind in ("photos", "clips"):
        files = sorted((given.work / kind).glob("*/*"))
        table = {
            "path": files,
            "subject": [f.parent.name for f in files],
            "enrolled": [int(f.stem == "id") for f in files],
        }
        pd.DataFrame(table).to_csv(manifest := given.work / f"{kind}.csv", index=False)
        started, store = time.process_time(), given.work / f"{kind}-{name}.zarr"
        faces = dfr.extract(manifest, store, model=given.model, workers=1)
        print(f"{kind}: {faces.sizes['image']} rows in {time.process_time() - started:.1f} s of CPU")
        labelled[kind] = dfr.evaluate(with_labels(store, poses), published)
        estimated[kind] = dfr.evaluate(store, protocol)
    print(f"Frames whose face is out of place: {count_strays(given.work, name, given.crossing)}")
    for title, results in (("Pointing'04's protocol", labelled), ("All probes, estimated pose", estimated)):
        for metric in ("rank1", "frr"):
            overall = ", ".join(f"{kind} {result.metrics[metric]:.1%}" for kind, result in results.items())
            print(f"\n{title}, {metric}: {overall}")
            for by in ("yaw", "pitch"):
                print(side_by_side(results, by, metric).to_string())


if __name__ == "__main__":
    main()
