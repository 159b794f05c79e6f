"""Thin scikit-learn classes: validate, call a solver, keep the result. Private."""
