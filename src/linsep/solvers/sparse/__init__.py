"""Coordinate descent, for wide sparse data such as text."""
