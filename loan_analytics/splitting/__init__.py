"""Split rows into a training and a test side."""
