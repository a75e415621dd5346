"""Runs the short-range detector and Face Mesh, which are chains of narrow BlazeBlocks, in float32.

OpenVINO spends most of its time on them between layers. Here a block's depthwise filter, 1 × 1 convolution,
shortcut and rectifier are one pass over a few pixels at a time.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dfr.compiled import compiled
from dfr.faces.lanes import LANES, PIXELS, add, add_product, larger, load, rectified, repeat, spread, store
from dfr.faces.runtime import openvino

_BORDER = 2  # pixels of zeros around each map, which stand for a filter's padding


@dataclass(eq=False)
class _Filter:
    weights: np.ndarray  # rows × columns × inputs × outputs; one input if depthwise
    stride: int
    padding: int  # at the top and left
    bias: np.ndarray | float = 0.0


@dataclass(eq=False)
class _Layer:
    """A map of side × side × channels, and how it comes from another. The image has no `source`."""

    side: int
    channels: int
    source: "_Layer | None" = None
    depthwise: _Filter | None = None
    dense: _Filter | None = None
    shortcut: "_Layer | None" = None  # max-pooled if it is larger, and filled with zeros if narrower
    slopes: np.ndarray | float = 1.0
    start: int = 0  # in memory

    @property
    def pixel(self) -> int:
        """The step from one pixel to the next in memory."""
        return _in_lanes(self.channels) if self.source else self.channels

    @property
    def row(self) -> int:
        return (self.side + 2 * _BORDER) * self.pixel

    def places(self, side: int, stride: int = 1, padding: int = 0) -> np.ndarray:
        """Where side × side windows start, with the last repeated to fill its tile."""
        steps = np.arange(side) * stride + _BORDER - padding
        places = (self.start + steps[:, None] * self.row + steps * self.pixel).ravel()
        return np.append(places, np.repeat(places[-1], -len(places) % PIXELS))

    def within(self, memory: np.ndarray) -> np.ndarray:
        whole = memory[self.start :][: (self.side + 2 * _BORDER) * self.row]
        inner = slice(_BORDER, -_BORDER)
        return whole.reshape(-1, self.side + 2 * _BORDER, self.pixel)[inner, inner, : self.channels]


class _Step(NamedTuple):
    """A layer for the kernel. The first four say where its pixels start in the table of places."""

    source: int
    filtered: int  # or -1 without a depthwise filter
    shortcut: int
    out: int
    pixels: int
    channels: int
    source_pixel: int
    source_row: int
    shortcut_pixel: int  # or 0 without a shortcut
    pooled_row: int  # or 0 if the shortcut is not pooled
    rows: int  # of the dense filter
    length: int  # of each row
    weights: int


class BlazeNetwork:
    """The network gets a uint8 image multiplied by the first of `pixels`, plus the second."""

    def __init__(self, model: openvino.Model, pixels: tuple[float, float]) -> None:
        (image, *layers), outputs = _layers_of(model)
        self.size, self._scaling = image.side, tuple(map(np.float32, pixels))
        scratch = PIXELS * max(layer.pixel for layer in layers if layer.depthwise)
        self._memory = _aligned(np.zeros(_lay_out([image, *layers], outputs, scratch), np.float32))
        self._first_pixel, self._row = int(image.places(1)[0]), image.row
        self._steps, self._places, self._weights = _program(layers)
        self._outputs = [
            ([layer.within(self._memory) for layer in own], list(port.shape)[1:])
            for own, port in zip(outputs, model.outputs, strict=True)
        ]

    def __call__(self, image: np.ndarray) -> list[np.ndarray]:
        rows = np.ascontiguousarray(image).reshape(self.size, 3 * self.size)
        _take_image(rows, *self._scaling, self._memory[self._first_pixel :], self._row)
        _run(self._steps, self._places, self._weights, self._memory)
        return [np.concatenate(maps, axis=None).reshape(shape) for maps, shape in self._outputs]


def _layers_of(model: openvino.Model) -> tuple[list[_Layer], list[list[_Layer]]]:
    """In the order of computing, the image first. Then those whose values make up each output."""
    layers: list[_Layer] = []
    values: dict[int, list[_Layer]] = {}
    for node in model.get_ordered_ops():
        kind = node.get_type_name()
        given = [
            each for port in node.input_values() for each in values.get(port.get_node().get_instance_id(), ())
        ]
        shape = list(node.output(0).shape)
        if kind == "Parameter":
            layers += (given := [_Layer(shape[1], shape[3])])
        elif not given:  # weights
            continue
        elif kind == "GroupConvolution":
            given = [_Layer(shape[2], shape[1], given[0], depthwise=_filter_of(node))]
        elif kind == "Convolution":
            begun = _Layer(shape[2], 0, given[0]) if given[0] in layers else given[0]
            layers += (given := [replace(begun, channels=shape[1], dense=_filter_of(node))])
        elif kind == "Add" and len(given) == 1:
            last = given[0].dense or given[0].depthwise
            assert last
            last.bias = _constant(node, 1).ravel()
        elif kind == "Add":
            shortcut, layer = sorted(given, key=layers.index)
            layer.shortcut, given = shortcut, [layer]
        elif kind in ("Relu", "PRelu"):
            given[0].slopes = _constant(node, 1).ravel() if kind == "PRelu" else 0.0
        else:  # what a shortcut or an output needs of these follows from the shapes
            assert kind in ("MaxPool", "Pad", "Transpose", "Reshape", "Concat", "Result"), kind
        values[node.get_instance_id()] = given
    return layers, [values[result.get_instance_id()] for result in model.get_results()]


def _filter_of(node: openvino.Node) -> _Filter:
    weights, settings = _constant(node, 1), node.get_attributes()
    weights = weights.reshape(len(weights), -1, *weights.shape[-2:]).transpose(2, 3, 1, 0)
    return _Filter(weights, settings["strides"][0], settings["pads_begin"][0])


def _constant(node: openvino.Node, port: int) -> np.ndarray:
    """The reader leaves weights behind steps that convert, reshape and transpose them."""
    source = node.input_value(port).get_node()
    if source.get_type_name() == "Constant":
        return source.get_data()
    values = _constant(source, 0).astype(np.float32)
    if source.get_type_name() == "Transpose":
        return values.transpose(_constant(source, 1))
    return values.reshape(list(source.output(0).shape))


def _lay_out(layers: list[_Layer], outputs: list[list[_Layer]], size: int) -> int:
    """Place the maps in memory after its first `size` values, and return its size.

    A map that is no longer read gives its place to one of its shape, so that the border stays zero.
    """
    last_reader = {read: layer for layer in layers for read in (layer.source, layer.shortcut) if read}
    kept = {layer for own in outputs for layer in own}
    free: dict[tuple[int, int], list[int]] = defaultdict(list)
    for layer in layers:
        if not (spare := free[layer.side, layer.pixel]):
            spare.append(size)
            size += _in_lanes((layer.side + 2 * _BORDER) * layer.row)
        layer.start = spare.pop()
        for read, reader in last_reader.items():
            if reader is layer and read not in kept:
                free[read.side, read.pixel].append(read.start)
    return size


def _program(layers: list[_Layer]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The steps, the table of places, and the weights in the order in which the kernel reads them."""
    steps, places, weights = [], list[np.ndarray](), list[np.ndarray]()

    def listed(own: np.ndarray) -> int:
        places.append(own)
        return sum(map(len, places[:-1]))

    for layer in layers:
        source, depthwise, dense, shortcut = layer.source, layer.depthwise, layer.dense, layer.shortcut
        assert source and dense
        window, start = depthwise or dense, sum(map(len, weights))
        rows, columns, inputs, _ = dense.weights.shape
        gaps = (source.pixel - inputs) * (columns > 1)
        taps = np.pad(dense.weights, ((0, 0), (0, 0), (0, gaps), (0, 0))).reshape(-1, layer.channels)
        if depthwise:
            weights.append(_by_lanes(depthwise.bias, depthwise.weights.reshape(9, -1)))
        weights.append(_by_lanes(dense.bias, taps, layer.slopes))
        pooling = shortcut.side // layer.side if shortcut else 0
        step = _Step(
            source=listed(source.places(layer.side, window.stride, window.padding)),
            filtered=listed(np.arange(PIXELS) * source.pixel) if depthwise else -1,
            shortcut=listed(shortcut.places(layer.side, pooling)) if shortcut else 0,
            out=listed(layer.places(layer.side)),
            pixels=layer.side**2,
            channels=layer.pixel,
            source_pixel=source.pixel,
            source_row=source.row,
            shortcut_pixel=shortcut.pixel if shortcut else 0,
            pooled_row=shortcut.row if shortcut and pooling > 1 else 0,
            rows=rows,
            length=len(taps) // rows,
            weights=start,
        )
        steps.append(step)
    table = np.array(steps, [(name, np.int64) for name in _Step._fields])
    return table, np.concatenate(places, dtype=np.int32), _aligned(np.concatenate(weights, dtype=np.float32))


def _by_lanes(*lines: np.ndarray | float) -> np.ndarray:
    """Lines with a value per channel, as all their first LANES channels, then all their next."""
    channels = np.shape(lines[1])[-1]
    table = np.vstack([line * np.ones(channels, np.float32) for line in lines])
    table = np.pad(table, ((0, 0), (0, -channels % LANES)))
    return table.reshape(len(table), -1, LANES).transpose(1, 0, 2).ravel()


def _in_lanes(count: int) -> int:
    return count + -count % LANES


def _aligned(values: np.ndarray) -> np.ndarray:
    """A copy in which no LANES values straddle two lines of the cache."""
    spare = np.empty(len(values) + LANES, np.float32)
    aligned = spare[-spare.ctypes.data // 4 % LANES :][: len(values)]
    aligned[:] = values
    return aligned


@compiled
def _take_image(rows: np.ndarray, scale: float, offset: float, memory: np.ndarray, step: int) -> None:
    for y in range(len(rows)):
        given, taken = rows[y], memory[y * step :]
        for x in range(len(given)):
            taken[x] = np.float32(given[x]) * scale + offset


@compiled
def _run(steps: np.ndarray, places: np.ndarray, weights: np.ndarray, memory: np.ndarray) -> None:
    for step in steps:
        across, down, length = step.source_pixel, step.source_row, step.length
        for tile in range(0, step.pixels, PIXELS):
            source, at = step.source + tile, step.weights
            if step.filtered >= 0:
                for channel in range(0, across, LANES):
                    total = repeat(weights, at)
                    for y in range(3):
                        for x in range(3):
                            at += LANES
                            values = load(memory, places, source, y * down + x * across + channel)
                            total = add_product(total, values, repeat(weights, at))
                    store(total, memory, places, step.filtered, channel)
                    at += LANES
                source = step.filtered
            for channel in range(0, step.channels, LANES):
                total = repeat(weights, at)
                for y in range(step.rows):
                    for x in range(length):
                        at += LANES
                        values = spread(memory, places, source, y * down + x)
                        total = add_product(total, values, repeat(weights, at))
                if channel < step.shortcut_pixel:
                    first, right, below = step.shortcut + tile, step.shortcut_pixel, step.pooled_row
                    values = load(memory, places, first, channel)
                    if below:
                        for offset in (right, below, below + right):
                            values = larger(values, load(memory, places, first, channel + offset))
                    total = add(total, values)
                store(rectified(total, repeat(weights, at + LANES)), memory, places, step.out + tile, channel)
                at += 2 * LANES
