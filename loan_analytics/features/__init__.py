"""Labels, counts, the split, scaling and binning."""
