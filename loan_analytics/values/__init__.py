"""What a raw value means, for files, frames and saved models alike."""
