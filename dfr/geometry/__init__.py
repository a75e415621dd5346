"""Landmarks to pose, 3D shape, texture and visibility; rendering."""
