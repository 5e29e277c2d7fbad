"""The base of layers: parameters, buffers, sublayers and hooks."""
