"""Kernel generators. Sizes and strides arrive at run time, so a kernel serves every shape."""
