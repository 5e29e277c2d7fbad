"""Writes programs and graphs as ONNX."""
