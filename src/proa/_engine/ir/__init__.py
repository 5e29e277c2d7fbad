"""The vocabulary that every layer shares: element types, specs, buffers and graphs."""
