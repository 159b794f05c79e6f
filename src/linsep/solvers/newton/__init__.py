"""Newton steps, for smooth losses and, through multipliers, for those with kinks."""
