"""Model files and exports. Private."""
