"""What makes `paddle` and `mindspore` mean proa: the import hook, and the choice of a release."""
