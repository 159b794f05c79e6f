"""From the user's X, y and weights to checked rows and their two-class problems. Private."""
