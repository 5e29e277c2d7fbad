"""Files: the one write path, the formats, and `save` and `load`."""
