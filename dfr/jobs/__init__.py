"""Work on many faces, cut into tasks. Each job that writes has a package."""
