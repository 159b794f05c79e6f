"""The perceptron, hinge SGD, least squares, Fisher's discriminant and the nearest mean.

    correction             the perceptron and hinge SGD, with their `losses` and `trace`
    descent, lms           least squares by steps on the `squared_error`
    least_squares, fisher  the closed forms
    prototypes             the nearest mean, and k-means

The single-row methods share `sweeps`, `row_steps` and `schedule`. The closed forms solve the
`normal_equations` of a `scatter`, by `whitening` or `conjugate_gradients`, and for wide data in the
`span` of the rows.
"""
