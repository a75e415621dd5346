"""OpenCV's YuNet and SFace, the peer that extraction is timed against."""

from pathlib import Path

import cv2
import numpy as np
import onnx


class YunetSface:
    """`models` is a folder that holds both ONNX files."""

    def __init__(self, models: Path) -> None:
        cv2.setNumThreads(1)
        self._detector = cv2.FaceDetectorYN.create(
            str(next(models.glob("*yunet*.onnx"))), "", (250, 250), 0.6
        )
        network = onnx.load(next(models.glob("*sface*.onnx")))
        # OpenCV 5 rejects the weights that some exports list among the inputs.
        for unused in [port for port in network.graph.input if port.name != "data"]:
            network.graph.input.remove(unused)
        data = np.frombuffer(network.SerializeToString(), np.uint8)
        self._recogniser = cv2.FaceRecognizerSF.create("onnx", data, np.zeros(0, np.uint8))

    def __call__(self, file: bytes) -> np.ndarray | None:
        return self.embed(cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR))

    def embed(self, pixels: np.ndarray) -> np.ndarray | None:
        """The embedding of the face nearest the photo's centre."""
        self._detector.setInputSize(pixels.shape[1::-1])
        if (faces := self._detector.detect(pixels)[1]) is None:
            return None
        offsets = faces[:, :2] + faces[:, 2:4] / 2 - np.divide(pixels.shape[1::-1], 2)
        subject = faces[np.linalg.norm(offsets, axis=1).argmin()]
        return self._recogniser.feature(self._recogniser.alignCrop(pixels, subject))
