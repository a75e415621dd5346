"""Fixtures of rendered people. Those made once per session are only to be read."""

import shutil

import pytest
from hypothesis import settings

import dfr

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def rendered(tmp_path_factory):
    """The manifest of 6 people at 5 yaws. Its folder holds `synthetic-001/02_yaw+00.jpg` and so on."""
    from dfr.datasets.synthetic import render_people

    return render_people(tmp_path_factory.mktemp("rendered"), people=6, yaws=(-30, -15, 0, 15, 30))


@pytest.fixture(scope="session")
def rendered_run(rendered, tmp_path_factory):
    """The folder of `dfr.run` on those 30 photos."""
    folder = tmp_path_factory.mktemp("rendered_run") / "run"
    dfr.run(rendered, folder)
    return folder


@pytest.fixture
def photos(rendered, tmp_path):
    """A copy of the rendered folder, with its manifest.csv, that a test may change."""
    return shutil.copytree(rendered.parent, tmp_path / "photos")


@pytest.fixture
def own_run(rendered_run, tmp_path):
    """A copy of the run that a test may change. Its source is still `rendered`."""
    return shutil.copytree(rendered_run, tmp_path / "run")


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, checks its exit status, and returns its `.out` and `.err`."""
    from dfr.cli.main import main

    def call(*arguments, status=0):
        capsys.readouterr()
        try:
            code = main(list(map(str, arguments)))
        except SystemExit as stop:
            code = stop.code
        printed = capsys.readouterr()
        assert code == status, printed.out + printed.err
        return printed

    return call


@pytest.fixture
def extracted(monkeypatch):
    """Grows by one for each photo that the extractor is given in this process."""
    from dfr.pipeline.extractor import Extractor

    photos, extract = [], Extractor.extract_batch

    def counting(self, batch):
        photos.extend(annotation for _, annotation in batch)
        return extract(self, batch)

    monkeypatch.setattr(Extractor, "extract_batch", counting)
    return photos
