"""Each objective, its dual bound and the exact checks. Imports no solver. Private."""
