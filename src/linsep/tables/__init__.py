"""Readers, and the encoder from a table to numbers. Private."""
