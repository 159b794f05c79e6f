"""Coordinate descent, for wide data such as text."""
