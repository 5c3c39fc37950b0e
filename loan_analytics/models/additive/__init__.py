"""Models whose log-odds are a sum of terms."""
