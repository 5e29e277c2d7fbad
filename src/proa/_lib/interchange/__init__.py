"""Models as graphs of Paddle's operators: what files are read into, and what every export is written from."""
