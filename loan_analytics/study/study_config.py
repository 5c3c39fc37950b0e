"""A study as one TOML file. Its keys follow from the descriptions of the options."""

READING, RULES, HISTORY = "reading", "rules", "history"  # its tables
