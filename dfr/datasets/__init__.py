"""A folder, a manifest or a known layout becomes a table of images."""
