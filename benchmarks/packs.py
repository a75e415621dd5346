"""dfr against InsightFace's rule on ONNX Runtime, on packs built from LFW and CFP.

    python benchmarks/packs.py DATA MODELS WORK [--folds N] [--cores 2] [--variants]

MODELS holds YuNet, which aligns the packs' crops, and SFace. The peer shares no code with dfr.
"""

import argparse
import json
import os
import pickle
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import onnx
import psutil
from onnx import helper, numpy_helper
from sklearn.model_selection import KFold

import dfr
from dfr.datasets.sources import read_source
from dfr.features.embedding import five_point_map
from dfr.pipeline.loading import load_pipeline

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

onnxruntime.set_default_logger_severity(3)


def cropper(models: Path) -> Callable[[str], bytes]:
    """From a photo's path to its five-point crop as a JPEG. Where YuNet finds no face, that is its middle."""
    detector = cv2.FaceDetectorYN.create(str(next(models.glob("*yunet*.onnx"))), "", (224, 224), 0.4)

    @cache
    def crop(path: str) -> bytes:
        photo = cv2.imread(path)
        middle, scale = np.array(photo.shape[1::-1]) / 2, 160 / max(photo.shape)
        shrunk = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        shift = 112 - scale * middle
        faces = detector.detect(cv2.warpAffine(shrunk, np.column_stack([np.eye(2), shift]), (224, 224)))[1]
        step = min(photo.shape[:2]) / 112
        to_photo = np.column_stack([step * np.eye(2), middle - 56 * step])
        if faces is not None:
            face = faces[np.linalg.norm(faces[:, :2] + faces[:, 2:4] / 2 - 112, axis=1).argmin()]
            to_photo = five_point_map((face[4:14].reshape(5, 2) - shift) / scale)
        pixels = cv2.warpAffine(photo, to_photo, (112, 112), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        return cv2.imencode(".jpg", pixels)[1].tobytes()

    return crop


def build_pack(folder: Path, protocol: str, folds: int | None, models: Path, out: Path) -> None:
    source, crop = read_source(folder), cropper(models)
    pairs = source.pairs[protocol].query("reference != '' and probe != ''")
    pairs = pairs if folds is None else pairs[pairs.fold <= folds].sample(frac=1, random_state=0)
    images = [crop(f"{source.root}/{path}") for path in pairs[["reference", "probe"]].to_numpy().ravel()]
    out.write_bytes(pickle.dumps((images, pairs.mated.tolist())))


def plain_export(sface: Path, out: Path) -> Path:
    """With weights in float32 and normalisations folded. ONNX Runtime would unpack others for each image."""
    model = onnx.load(sface)
    for unused in [port for port in model.graph.input if port.name != "data"]:
        model.graph.input.remove(unused)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(out)
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return out


def decoded(images: list[bytes]) -> np.ndarray:
    return np.array(
        [cv2.imdecode(np.frombuffer(image, np.uint8), cv2.IMREAD_COLOR)[..., ::-1] for image in images]
    )


def peer_accuracy(pack: Path, model: Path, threads: int) -> tuple[float, float]:
    """Each image and its mirror image are embedded. The best threshold on nine folds scores the tenth."""
    images, same = pickle.loads(pack.read_bytes())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session, same = onnxruntime.InferenceSession(model, options), np.array(same)
    vectors = np.array(
        [
            sum(
                session.run(None, {"data": side[None].astype(np.float32)})[0][0]
                for side in (crop, crop[..., ::-1])
            )
            for crop in decoded(images).transpose(0, 3, 1, 2)
        ],
        float,
    )
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    distances = np.square(vectors[::2] - vectors[1::2]).sum(axis=1)
    right = (distances < np.arange(0, 4, 0.01)[:, None]) == same
    folds = [
        right[right[:, train].mean(axis=1).argmax(), test].mean() for train, test in KFold(10).split(same)
    ]
    return np.mean(folds), np.std(folds)


def timed(work):
    """Its result, and its seconds of wall clock and of processor."""
    started, before = time.perf_counter(), time.process_time()
    return work(), time.perf_counter() - started, time.process_time() - before


def timed_command(command: list) -> tuple[float, float]:
    """The same two, with its workers, whose time no parent collects."""
    started, seconds = time.perf_counter(), {}
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            for each in (process, *process.children(recursive=True)):
                seconds[each.pid] = sum(each.cpu_times()[:2])
        time.sleep(0.2)
    assert not process.returncode, command
    return time.perf_counter() - started, sum(seconds.values())


def compare_on(pack: Path, model: Path, cores: int) -> None:
    run = pack.with_suffix(".run")
    shutil.rmtree(run, ignore_errors=True)
    command = [sys.executable, "-m", "dfr", "run", pack, "--model", model, "--flip", "--out", run]
    command += ["--workers", str(cores)]
    ours = timed_command(command)
    metrics = json.loads((run / "report.json").read_text())["metrics"]
    (accuracy, spread), *theirs = timed(lambda: peer_accuracy(pack, model, cores))
    images = pickle.loads(pack.read_bytes())[0]
    print(
        f"| {pack.name} | {len(images):,} ({len(set(images)):,}) "
        f"| {100 * metrics['accuracy']:.3f} ± {100 * metrics['accuracy_standard_deviation']:.3f} "
        f"| {100 * accuracy:.3f} ± {100 * spread:.3f} "
        f"| {ours[0]:.0f} ({ours[1]:.0f}) | {theirs[0]:.0f} ({theirs[1]:.0f}) |",
        flush=True,
    )


def wrapped(sface: Path, out: Path, shape: list[int], steps: list[tuple], external: bool = False) -> Path:
    """SFace behind other operations. A step has an operator, its constant inputs, and its attributes."""
    model = onnx.load(sface)
    graph, before = model.graph, "pixels"
    for place, (operator, constants, attributes) in enumerate(steps or [("Identity", [], {})]):
        names = [
            f"constant{place}_{number}" if each is not None else "" for number, each in enumerate(constants)
        ]
        graph.initializer.extend(
            numpy_helper.from_array(c, n) for c, n in zip(constants, names, strict=True) if n
        )
        after = "data" if place >= len(steps) - 1 else f"step{place}"
        graph.node.insert(place, helper.make_node(operator, [before, *names], [after], **attributes))
        before = after
    del graph.input[:], graph.value_info[:]
    graph.input.append(helper.make_tensor_value_info("pixels", onnx.TensorProto.FLOAT, shape))
    graph.output[0].type.tensor_type.shape.dim[0].dim_value = shape[0]
    out.with_suffix(".data").unlink(missing_ok=True)
    onnx.save(model, out, save_as_external_data=external, location=out.with_suffix(".data").name)
    return out


def compare_variants(pack: Path, sface: Path, work: Path) -> None:
    """The largest difference between the cosines of 24 crops in dfr and in the model's own runtime."""
    crops, plain, middle = (
        decoded(list(dict.fromkeys(pickle.loads(pack.read_bytes())[0]))[:24]),
        [1, 3, 112, 112],
        np.float32(127.5),
    )
    from_one = [("Mul", [middle], {}), ("Add", [middle], {})]
    shrink = ("Resize", [None, None, np.array(plain)], {"mode": "linear"})
    variants = {
        "BGR, −1 to 1": (plain, [("Gather", [np.array([2, 1, 0])], {"axis": 1}), *from_one]),
        "channels last": ([1, 112, 112, 3], [("Transpose", [], {"perm": [0, 3, 1, 2]})]),
        "external data": (plain, [], True),
        "batch of 3": ([3, 3, 112, 112], []),
        "160 pixels": ([1, 3, 160, 160], [shrink]),
        "Mul before Sub": (plain, [("Mul", [1 / middle], {}), ("Sub", [np.float32(1)], {}), *from_one]),
    }
    for place, (name, (shape, *rest)) in enumerate(variants.items()):
        model, is_bgr = wrapped(sface, work / f"variant{place}.onnx", shape, *rest), "BGR" in name
        own = np.array([cv2.resize(crop, (shape[2], shape[2])) for crop in crops])
        pixels = np.float32(own[..., ::-1] / 127.5 - 1 if is_bgr else own)
        batches = (pixels if shape[3] == 3 else pixels.transpose(0, 3, 1, 2)).reshape(-1, *shape)
        session = onnxruntime.InferenceSession(model)
        theirs = np.concatenate([session.run(None, {"pixels": batch})[0] for batch in batches])
        _print_difference(name, own, theirs, work, model=model, pipeline="adaface" if is_bgr else None)
    import torch
    from torch import nn

    torch.manual_seed(0)
    module = nn.Sequential(
        nn.Conv2d(3, 16, 8, 8), nn.PReLU(), nn.Flatten(), nn.Linear(16 * 14 * 14, 64)
    ).eval()
    images = torch.from_numpy(crops).permute(0, 3, 1, 2).contiguous() / 127.5 - 1
    torch.export.save(torch.export.export(module, (images[:2],)), work / "small.pt2")
    for name, model in (("PyTorch module", module), ("PyTorch program", work / "small.pt2")):
        _print_difference(name, crops, module(images).detach().numpy(), work, model=model)


def _print_difference(name: str, crops: np.ndarray, theirs: np.ndarray, work: Path, **method) -> None:
    shutil.rmtree(folder := work / "variant", ignore_errors=True)
    (folder / "crops").mkdir(parents=True)
    for place, crop in enumerate(crops):
        cv2.imwrite(str(folder / f"crops/{place:02d}.png"), crop[..., ::-1])
    pipeline = load_pipeline(**method, allow_unfitted=True)  # with no threshold to estimate
    store = dfr.extract(folder / "crops", folder / "store.zarr", pipeline=pipeline, aligned=True, workers=1)
    theirs = theirs / np.linalg.norm(theirs, axis=1, keepdims=True)
    differences = (np.asarray(dfr.similarity(store)) - theirs @ theirs.T)[np.triu_indices(len(crops), 1)]
    print(f"| {name} | {np.abs(differences).max():.0e} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "models", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--folds", type=int, help="only the first so many of each list, shuffled")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--variants", action="store_true", help="compare SFace's other forms instead")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    sface = plain_export(next(args.models.glob("*sface*.onnx")), args.work / "sface.onnx")
    packs = {args.work / "lfw.bin": ("lfw", "lfw"), args.work / "cfp_fp.bin": ("cfp", "cfp-fp")}
    for pack, (folder, protocol) in packs.items():
        if not pack.exists():
            build_pack(args.data / folder, protocol, args.folds, args.models, pack)
    if args.variants:
        print("| Model | Largest difference |\n|---|---|")
        compare_variants(args.work / "lfw.bin", sface, args.work)
        return
    first_load = timed(lambda: load_pipeline(model=sface, flip=True))[2]
    print(f"Loading the network took {first_load:.0f} s of processor. dfr keeps what a first load measures.")
    print("| Pack | Images (distinct) | dfr | Peer | dfr, s (of processor) | Peer, s |\n" + "|---" * 6 + "|")
    for pack in packs:
        compare_on(pack, sface, args.cores)


if __name__ == "__main__":
    main()
