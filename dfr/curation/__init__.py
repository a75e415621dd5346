"""Finding copies and wrong labels in a dataset, and applying what its curator decides."""
