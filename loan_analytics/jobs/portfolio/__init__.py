"""The job of `portfolio`: from a monthly tape to labels, tables and a report."""
