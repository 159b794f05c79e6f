"""Questions answered with evidence: a solver finds, a certificate checks. Private."""
