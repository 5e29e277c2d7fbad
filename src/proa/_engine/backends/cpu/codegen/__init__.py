"""Writing, compiling and loading machine code."""
