"""Textures to descriptors and signatures."""
