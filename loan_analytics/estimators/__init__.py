"""What all estimators share: how they take their input, and what they remember of it."""
