"""The people that `dfr cluster` found."""

import shlex

import numpy as np
import streamlit as st
from dfr_dashboard import parts, url

from dfr.curation.clusters import cluster_files, read_clusters
from dfr.errors import DfrError
from dfr.plot import cards
from dfr.verbs.explore import Explorer

_GROUPS, _FACES = 8, 6
_UNGROUPED = "(ungrouped)"


def show(run: Explorer) -> None:
    if not (files := cluster_files(run.store)):
        command = shlex.join(["dfr", "cluster", run.folder, "--out", "people.csv"])
        raise DfrError(f"This run's faces have not been grouped by person. Group them: {command}")
    file = url.choice("Manifest", "manifest", files, resets=["cluster", "page"]) if files[1:] else files[0]
    names = read_clusters(run.store, file)
    sizes = (
        names[names != ""].value_counts(sort=False).sort_index().sort_values(ascending=False, kind="stable")
    )
    parts.figures(
        [
            ("Groups", f"{len(sizes):,}", f"the largest has {sizes.max():,} faces" if len(sizes) else ""),
            ("Grouped", f"{sizes.sum():,}", f"of {len(names):,} images"),
            ("Ungrouped", f"{len(names) - sizes.sum():,}", "doubtful, alone or without a face"),
        ]
    )
    if chosen := url.text("cluster"):
        parts.link("All groups", "clusters", manifest=url.text("manifest"))
        members = names[names == ("" if chosen == _UNGROUPED else chosen)].reset_index()
        parts.heading(f"{chosen}: {len(members):,} images")
        return parts.gallery(run, members[["image"]], parts.face_link, columns=4, rows=4)
    parts.words("This makes a store with the groups as its labels, to audit or export:")
    command = shlex.join(["dfr", "import", run.folder, "--manifest", file, "--out", "people/signatures.zarr"])
    st.code(command, language=None, wrap_lines=True)
    if len(names) > sizes.sum():
        parts.link("Ungrouped images", "clusters", cluster=_UNGROUPED, manifest=url.text("manifest"))
    with parts.paged(sizes.reset_index(), _GROUPS) as shown:
        for name, size in shown.to_numpy():
            rows = names.index[names == name]
            spread = rows[np.linspace(0, size - 1, min(size, _FACES)).astype(int)]
            with st.container(border=True, gap="xsmall"):
                faces = cards.row(map(run.thumbnail, spread))
                st.html(cards.paragraph(f"{name}: {size:,} images", bold=True) + faces)
                parts.link("Open", "clusters", cluster=name, manifest=url.text("manifest"))
    return None
