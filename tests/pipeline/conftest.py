import pytest

from dfr.faces import downloads
from dfr.pipeline import strangers


@pytest.fixture(scope="module")
def own_models_folder(tmp_path_factory):
    """What is measured on rendered faces is kept there."""
    folder = tmp_path_factory.mktemp("models")
    for name, data in downloads.load_networks().items():
        (folder / name).write_bytes(data)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DFR_MODELS", str(folder))
        yield folder


@pytest.fixture
def no_estimate(own_models_folder, monkeypatch):
    """Spares each new network the 400 rendered faces of its threshold."""
    monkeypatch.setattr(strangers, "estimated_decision", lambda _: {})
