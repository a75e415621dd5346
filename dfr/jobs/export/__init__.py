"""A store to a folder of files, one or more for each face."""
