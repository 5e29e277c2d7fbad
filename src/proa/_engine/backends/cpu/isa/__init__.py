"""What is particular to an instruction set: one module for each gives its `Target`."""
