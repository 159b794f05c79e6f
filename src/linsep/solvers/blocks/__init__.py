"""Fits on rows in blocks: a few passes, with the in-memory solvers working between them."""
