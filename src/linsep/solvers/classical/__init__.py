"""The perceptron, hinge SGD, least squares, Fisher's discriminant and the nearest mean."""
