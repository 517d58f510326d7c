"""The public calls: train, resume, check, evaluate, solve, export, video and `Agent`."""
