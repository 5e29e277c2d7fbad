"""MindIR: the file (`messages`), its operators as those of `ops` (`operators`), running it and writing it."""
