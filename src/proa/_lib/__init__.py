"""Machinery that the public packages and the dialects share. It knows no dialect's names."""
