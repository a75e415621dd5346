"""PyTorch modules and exported programs."""

from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest
from support import require

import dfr
from dfr.errors import DfrError
from dfr.geometry.lifting import Lifted
from dfr.pipeline.loading import load_again, load_pipeline

pytestmark = pytest.mark.usefixtures("no_estimate")


@pytest.fixture(scope="module")
def torch():
    require(find_spec("torch"), "dfr's torch extra")
    return import_module("torch")


@pytest.fixture
def module(torch):
    """Still in training mode, as a new one is."""
    nn = torch.nn
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 8, 8, 8), nn.BatchNorm2d(8), nn.Tanh(), nn.Flatten(), nn.Linear(8 * 14 * 14, 32)
    return nn.Sequential(*layers)


def exported(torch, module, path, batch=2, most=None):
    shapes = most and ({0: torch.export.Dim("batch", max=most)},)
    torch.export.save(
        torch.export.export(module, (torch.zeros(batch, 3, 112, 112),), dynamic_shapes=shapes), path
    )
    return path


@pytest.mark.parametrize("form", ["module", "fixed batch", "open batch"])
def test_it_gives_pytorchs_own_vectors(form, torch, module, tmp_path):
    most = 4 if form == "open batch" else None
    model = module if form == "module" else exported(torch, module.eval(), tmp_path / "net.pt2", most=most)
    pipeline = load_pipeline(model=model, allow_unfitted=True)
    crops = np.random.default_rng(0).integers(0, 256, (9, 112, 112, 3), np.uint8)
    stage = pipeline.spec.parts["embedding"].descriptor
    describe = stage.build_for_batches((112, 112), pipeline.arrays("embedding.descriptor"))
    ours = np.concatenate(describe([Lifted(crop, None, None) for crop in crops]))
    assert module.training == (form == "module")
    theirs = module.eval()(torch.from_numpy(crops).permute(0, 3, 1, 2) / 127.5 - 1)
    np.testing.assert_allclose(ours, theirs.detach(), atol=1e-5)


def test_a_store_resumes_with_the_same_module_only(torch, module, rendered, tmp_path, extracted):
    store = tmp_path / "store.zarr"
    assert dfr.extract(rendered, store, model=module).signature_embedding.shape == (30, 1, 32)
    extracted.clear()
    dfr.extract(rendered, store, model=module)
    assert not extracted
    with pytest.raises(DfrError, match="PyTorch module Sequential"):
        dfr.extract(rendered, store)
    with torch.no_grad():
        module[0].weight[0, 0, 0, 0] += 1
    with pytest.raises(DfrError, match="cannot be compared"):
        dfr.extract(rendered, store, model=module)


def test_a_file_that_only_a_store_names_is_not_loaded(torch, module, tmp_path):
    origin = {"pipeline": "arcface", "model": str(exported(torch, module.eval(), tmp_path / "net.pt2"))}
    with pytest.raises(DfrError, match="can run code"):
        load_again(origin)
    assert load_again(origin, model=origin["model"]).scoring.parts[0].length == 32


def test_mistakes_are_named(torch, module, tmp_path):
    torch.save(module.state_dict(), tmp_path / "weights.pt")
    cases = [
        (tmp_path / "weights.pt", "checkpoint"),
        (exported(torch, module, tmp_path / "training.pt2"), r"model\.eval"),
        (torch.nn.Linear(5, 5), "fails on a batch of shape"),
    ]
    for model, message in cases:
        with pytest.raises(DfrError, match=message):
            load_pipeline(model=model)
    with pytest.raises(DfrError, match="no GPU"):
        load_pipeline(model=module, device="cuda:99")
