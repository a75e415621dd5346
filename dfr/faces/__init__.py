"""Bytes to image, box and landmarks."""
