"""What every estimator does with its input, and min-max scaling."""
