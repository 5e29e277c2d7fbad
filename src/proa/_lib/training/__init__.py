"""The training loop, and the checkpoints from which it resumes."""
