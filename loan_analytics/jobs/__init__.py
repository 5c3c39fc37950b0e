"""What several jobs share: their inputs and options, joining labels, and applying models."""
