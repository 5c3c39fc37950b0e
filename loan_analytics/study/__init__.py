"""The main job: count, split, fit and compare models, and report."""
