"""The search for a separating plane, or for the proof that there is none."""
