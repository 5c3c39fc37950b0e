"""What each job found, and the verdicts that follow from it."""
