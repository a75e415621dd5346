"""Erasing people and photos from a store, and from all that dfr has made of it."""
