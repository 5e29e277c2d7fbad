"""The lowest floor: graphs, the compiler, the back ends, and tensors with their autograd."""
