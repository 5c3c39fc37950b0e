"""Features from a lender's other tables, as of each application."""
