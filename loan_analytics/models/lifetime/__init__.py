"""Default and repayment month by month: two hazards, the curves that follow, and losses."""
