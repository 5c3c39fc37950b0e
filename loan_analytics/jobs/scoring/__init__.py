"""The job of `score`, for files, frames and single applicants."""
