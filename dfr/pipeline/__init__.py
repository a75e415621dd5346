"""Pipeline files, and the extractor that runs them on one photo."""
