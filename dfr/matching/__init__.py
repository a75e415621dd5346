"""Two blocks of signatures to a tile of scores, and its reductions."""
