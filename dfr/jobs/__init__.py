"""The Dask graphs and the cluster that they run on."""
