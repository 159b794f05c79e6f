"""Benchmarks and the hard grid. Run each as `python -m benchmarks.NAME`."""
