"""The split into training and test rows, which is the same under any partitioning."""
