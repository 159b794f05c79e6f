"""The evidence for a verdict on separability, and its exact checks."""
