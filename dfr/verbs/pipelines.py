"""`dfr.pipelines`."""

import pandas as pd

from dfr.pipeline.reading import find_pipeline, pipeline_names, read_settings


def pipelines() -> pd.DataFrame:
    """The shipped pipelines by name, each with its description and the file that defines it.

    >>> "default" in dfr.pipelines().index
    True
    """
    files = {name: find_pipeline(name) for name in pipeline_names()}
    rows = [(name, read_settings(file)["description"], str(file)) for name, file in files.items()]
    return pd.DataFrame(rows, columns=["name", "description", "file"]).set_index("name")
