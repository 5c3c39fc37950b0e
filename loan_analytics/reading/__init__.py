"""Tables, documents and synthetic data, as lazy frames."""
