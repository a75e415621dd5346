"""How each learned part is fitted."""
