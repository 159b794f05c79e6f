"""Threads, compiled kernels and the budget of a fit. Private."""
