"""Min-max scaling of lazy frames."""
