"""What an xarray Dataset holds, in the terms of a store: which rows, and which values are its own."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from dfr import locations
from dfr.errors import DfrError
from dfr.matching.blocks import spans
from dfr.matching.scoring import Scoring
from dfr.status import Status
from dfr.store import schema
from dfr.store.dataset import is_unread
from dfr.store.output import kind_of, zarr_store
from dfr.store.schema import OPENED_FROM, Variable
from dfr.words import count, printable

if TYPE_CHECKING:
    from dfr.store.reading import Store

# These say which photo a row holds. A Dataset may drop them, but not change them.
_IDENTITY = ("path", "source_index", "content_hash")
# Always the store's own. `Dataset.where` turns the etags into floats, which rounds them.
_INHERITED = ("status", *schema.BOOKKEEPING)
_COMPARED_VALUES = 1 << 22  # at a time


@dataclass(frozen=True)
class Contents:
    """`rows` are the Dataset's row numbers, in its order. Each array of `values` has an entry for each.

    `documents` declare every variable, and `status` covers every row of the store; a row that the Dataset
    lacks is erased there. A variable whose values are None is blank. `difference` says in a sentence how
    the Dataset differs from its store.
    """

    rows: np.ndarray
    status: np.ndarray
    documents: dict[str, dict[str, Any]]
    values: dict[str, Any]
    attrs: dict[str, Any]
    state: str
    difference: str = ""


def location_of(dataset: xr.Dataset) -> str:
    """The store that a Dataset was opened from."""
    if not isinstance(dataset, xr.Dataset):
        raise DfrError(
            f"Give a store's path or a Dataset from dfr.open, not a value of type {type(dataset).__name__}."
        )
    places = [dataset.encoding.get("source"), dataset.attrs.get(OPENED_FROM, {}).get("url")]
    if not (places := list(filter(None, places))):
        raise DfrError(
            "This Dataset does not say which store it is from. Start from dfr.open and keep the attributes, "
            "or make a store of your own vectors with dfr.from_embeddings."
        )
    return next((url for url in map(locations.absolute, places) if kind_of(url)), places[-1])


def changed_contents(dataset: xr.Dataset, store: "Store") -> Contents | None:
    """What the Dataset holds that its store does not. None if they hold the same."""
    if dataset.attrs.get("revision", store.attrs["revision"]) != store.attrs["revision"]:
        raise DfrError(f"Rows of {store.url} were rewritten after this Dataset was opened. Open it again.")
    if "image" not in dataset.coords and "path" not in dataset:
        raise DfrError("This Dataset has neither the coordinate `image` nor `path`. Keep one of them.")
    dataset, rows, status = _numbered(dataset, store.size)
    status[store.status == Status.ERASED] = Status.ERASED
    scoring = Scoring.model_validate(dataset.attrs.get("scoring", store.attrs["scoring"]))
    documents = {name: store.documents[name] for name in store.documents if name not in store.variables}
    documents |= {name: store.documents[name] for name in _INHERITED + _IDENTITY if name in store.documents}
    values: dict[str, Any] = {}
    for declared, variable in _variables(dataset, _as_typed(scoring, dataset)):
        name = declared.name
        column = None if variable is None else _Column(declared, variable, status[rows])
        if name in _INHERITED or (name in _IDENTITY and column is None):
            continue
        if name in store.variables and column and column.equals(store, rows):
            documents[name] = store.documents[name]
        elif name in _IDENTITY:
            raise DfrError(
                f"The `{name}` of this Dataset is not that of the same rows in {store.url}. Keep it and the "
                "coordinate `image` as dfr.open gave them, and give each store as a Dataset of its own."
            )
        else:
            documents[name], values[name] = declared.document(store.size), column and column[:]
    scoring = _as_typed(scoring, dataset, only=set(values))

    own = [name for name in values if values[name] is not None]
    own += ["status"] * bool((status[rows] != store.status[rows]).any())
    own += ["scoring"] * (scoring != store.scoring)
    dropped = [name for name in store.variables if name not in documents or values.get(name, 0) is None]
    if not (difference := _describe(store, rows, own, dropped)):
        return None
    digest = hashlib.sha256(repr((store.state, difference, scoring)).encode() + rows.data + status.data)
    for array in (array for array in values.values() if array is not None):
        digest.update("\0".join(array).encode() if array.dtype == object else array.data)
    attrs = store.attrs | {"scoring": scoring.model_dump(mode="json")}
    return Contents(rows, status, documents, values, attrs, f"dataset-{digest.hexdigest()[:32]}", difference)


def saved_contents(url: str) -> Contents:
    """What `Dataset.to_zarr` wrote. Values are read when they are used."""
    dataset = xr.open_zarr(zarr_store(url, strict=False), chunks=None, consolidated=False)
    size = dataset.attrs.get(OPENED_FROM, {}).get("rows")
    dataset, rows, status = _numbered(dataset, size)
    if "path" not in dataset:
        raise DfrError(f"{url} has no `path`, which dfr needs. Save the Dataset again, and keep it.")
    scoring = _as_typed(Scoring.model_validate(dataset.attrs["scoring"]), dataset)
    documents, values = {}, {}
    for declared, variable in _variables(dataset, scoring):
        documents[declared.name] = declared.document(len(status))
        values[declared.name] = None if variable is None else _Column(declared, variable, status[rows])
    # The attributes still give the state of the store that it was saved from, whatever was changed.
    state = f"saved-{files_digest(url)}"
    attrs = dataset.attrs | {"scoring": scoring.model_dump(mode="json"), "state": state}
    return Contents(rows, status, documents, values, attrs, state)


def files_digest(url: str) -> str:
    """Changes when a file at or under this location does."""
    system, path = locations.filesystem(url)
    files = sorted(system.find(path, detail=True).items())
    facts = [(name[len(path) :], file["size"], file.get("mtime") or file.get("ETag")) for name, file in files]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


class _Column:
    """A Dataset's variable, with the type that a store gives it. `status` is that of each of its entries."""

    def __init__(self, declared: Variable, variable: xr.Variable, status: np.ndarray) -> None:
        sizes = {"image": len(status), **declared.sizes}
        if dict(variable.sizes) != sizes:
            remedy = " Make a store of other vectors with dfr.from_embeddings." * _is_signature(declared.name)
            raise DfrError(f"`{declared.name}` has the sizes {dict(variable.sizes)}, not {sizes}.{remedy}")
        if isinstance(variable.dtype, pd.api.extensions.ExtensionDtype):  # which xarray cannot always slice
            variable = xr.Variable("image", np.asarray(variable.data, object))
        self._declared, self._held = declared, declared.role.holds(status)
        self._variable = variable if variable.dims == tuple(sizes) else variable.transpose(*sizes)

    def __getitem__(self, places: slice | np.ndarray) -> np.ndarray:
        name, held = self._declared.name, self._held[places]
        given, values = self._variable[places].to_numpy()[held], self._declared.blank(len(held))
        if values.dtype == object:
            values[held] = pd.Series(given).convert_dtypes().astype("string").to_numpy(object, na_value="")
            return values
        try:
            with np.errstate(invalid="ignore", over="ignore"):
                values[held] = given
        except TypeError, ValueError:
            raise DfrError(f"`{name}` must hold numbers.") from None
        if values.dtype.kind != "f" and not np.array_equal(values[held], given):
            raise DfrError(f"`{name}` must hold whole numbers.")
        if _is_signature(name) and not np.isfinite(values).all():
            raise DfrError(
                f"`{name}` holds NaN or infinity for an image whose status is ok. "
                "Give a patch the weight 0 to leave it out, or give the image another status."
            )
        return values

    def equals(self, store: "Store", rows: np.ndarray) -> bool:
        name = self._declared.name
        if is_unread(self._variable, store, name, rows):
            return True
        for span in spans(len(rows), _COMPARED_VALUES // self._declared.blank(1).size):
            ours, theirs = self[span][self._held[span]], store.read(name, rows[span][self._held[span]])
            if not np.array_equal(ours, theirs, equal_nan=ours.dtype.kind == theirs.dtype.kind == "f"):
                return False
        return True


def _numbered(dataset: xr.Dataset, size: int | None) -> tuple[xr.Dataset, np.ndarray, np.ndarray]:
    """The Dataset without the rows that `where` masked, their numbers, and a status for `size` rows."""
    if "image" not in dataset.dims and "image" in dataset.coords and not dataset["image"].ndim:
        dataset = dataset.expand_dims("image")
    if "status" not in dataset or dataset["status"].dims != ("image",):
        raise DfrError("This Dataset has no `status` along the dimension `image`, which dfr needs. Keep it.")
    codes = dataset["status"].to_numpy()
    if (masked := pd.isna(codes)).any():
        dataset, codes = dataset.assign_coords(image=dataset["image"]).isel(image=~masked), codes[~masked]
    if not len(rows := dataset["image"].to_numpy()):
        raise DfrError("This Dataset holds no images.")
    if rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= (size or np.iinfo(np.int32).max):
        raise DfrError("The coordinate `image` must hold the row numbers that dfr.open gave it.")
    if (repeated := pd.Index(rows).duplicated()).any():
        raise DfrError(
            f"This Dataset holds row {rows[repeated][0]} more than once, so an image would meet itself. "
            "Keep each row once, and give each store as a Dataset of its own."
        )
    if codes.dtype.kind not in "iuf" or not np.isin(codes, list(Status)).all():
        raise DfrError("`status` must hold values of dfr.Status, such as dfr.Status.OK.")
    status = np.full(size or rows.max() + 1, Status.ERASED, np.uint8)
    status[rows] = codes
    return dataset, rows.astype(np.int64), status


def _as_typed(scoring: Scoring, dataset: xr.Dataset, only: set[str] | None = None) -> Scoring:
    """Vectors that were given another type are scored as float32. `only` names those to look at."""

    def typed(part: Any) -> Any:
        name = schema.signature_names(part.name)[0]
        differs = name in dataset and dataset[name].dtype != part.dtype and (only is None or name in only)
        return part.model_copy(update={"dtype": "float32"}) if differs else part

    return scoring.model_copy(update={"parts": tuple(map(typed, scoring.parts))})


def _variables(dataset: xr.Dataset, scoring: Scoring) -> Iterator[tuple[Variable, xr.Variable | None]]:
    """dfr's own variables, with None for one that was dropped, and then every other column."""
    own = {
        variable.name: variable for variable in (*schema.FIXED.values(), *schema.signature_variables(scoring))
    }
    for name, declared in own.items():
        if name not in dataset and (name in ("subject", "yaw") or _is_signature(name)):
            raise DfrError(
                f"This Dataset has no `{name}`, which dfr needs. Keep it, and select rows with .sel or .isel."
            )
        yield declared, dataset.variables.get(name)
    for label, variable in dataset.variables.items():
        if label not in (*own, "image") and variable.dims == ("image",):
            dtype = np.dtype(int) if label in schema.BOOKKEEPING else variable.dtype
            yield schema.label_variable(str(label), dtype, variable.attrs.get("column")), variable


def _is_signature(name: str) -> bool:
    return name.startswith("signature_")


def _describe(store: "Store", rows: np.ndarray, own: list[str], dropped: list[str]) -> str:
    present, kept, facts = store.status != Status.ERASED, np.zeros(store.size, bool), []
    kept[rows] = True
    if (present & ~kept).any():
        failed = np.count_nonzero(present & ~kept & (store.status > Status.OK))
        share = f"holds {np.sum(present & kept):,} of the store's {count(int(present.sum()), 'image')}"
        facts.append(share + f", leaving out {failed:,} that failed" * bool(failed))
    if not np.array_equal(rows, store.rows[kept[store.rows]]):
        facts.append("has its own order")
    elif not facts and len(rows) < len(store.rows):
        facts.append("leaves out erased rows")
    facts += [f"has its own {', '.join(own)}"] * bool(own) + [f"lacks {', '.join(dropped)}"] * bool(dropped)
    return printable(f"From a Dataset that {'; '.join(facts)}.") if facts else ""
