"""Folders on drives that differ from a local disk."""

import os

from dfr.datasets.folders import list_folder


def test_every_folder_is_listed_once_where_all_inodes_are_0(tmp_path, monkeypatch):
    images = ["1.jpg", "ann/1.jpg", "ann/trip/2.jpg", "bob/1.jpg"]
    for image in images:
        (tmp_path / image).parent.mkdir(exist_ok=True)
        (tmp_path / image).touch()
    (tmp_path / "alias").symlink_to("ann")
    (tmp_path / "ann/trip/loop").symlink_to("..")

    def without_inode(*arguments, stat=os.stat, **options):
        mode, _, *others = stat(*arguments, **options)
        return os.stat_result((mode, 0, *others))

    monkeypatch.setattr(os, "stat", without_inode)
    assert list_folder(str(tmp_path)).images == images
