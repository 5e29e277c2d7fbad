"""Network operations that more than one dialect calls, below any dialect's arguments."""
