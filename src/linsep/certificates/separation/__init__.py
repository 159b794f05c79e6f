"""The evidence for a verdict on separability, and its exact checks.

`result` is what a proof claims, and `check` tests each claim (`in_blocks`, for rows in blocks). A
`question` turns the data into the signed `rows` z = y (x, 1), on which three things are checked:

    sides    the sign of each z·θ, for a separator
    balance  Σ u z = 0 with positive u, for a witness; `weights` holds a large one's
    span     which rows are combinations of some others, for an overlap

`integers` and `elimination` are the exact arithmetic beneath them.
"""
