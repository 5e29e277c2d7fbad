"""Downloads, the files of data sets, and images."""
