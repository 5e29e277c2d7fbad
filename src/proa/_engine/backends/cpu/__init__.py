"""The CPU back end: kernels generated with LLVM for the host, run by a native thread pool."""
