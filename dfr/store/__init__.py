"""The Zarr schemas and the write protocol."""
