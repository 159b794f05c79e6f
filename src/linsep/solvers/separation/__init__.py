"""The search for a separating plane, or for the proof that there is none.

With z = y (x, 1), either some θ has every z·θ > 0, or some rows *balance*: Σ u z = 0 for positive
weights u (Gordan's theorem). Floats suggest which, and exact arithmetic decides.

    decide       the entry point; `evidence` puts its findings in the user's terms
    strict       a plane or a balance: `guess` it, `prove` it, or else `settle` it exactly
    weak         for inseparable rows, which of them a plane can still lift; `crowd` guesses that
    hard_margin  the widest plane, from the candidates of `widest`

They share `cone` and `nearest` (the nearest point of a hull), `exact_cone` (the same in integers),
`frame` (scaling), `descent` and `peel` (shortcuts for large data) and `stop` (the time limit).
"""
