"""Passes from graphs to graphs. They move, merge and drop work, and never change its arithmetic."""
