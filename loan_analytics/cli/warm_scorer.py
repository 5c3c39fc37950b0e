"""Imported by the process that the workers of `score` fork from: all that a card needs."""

import loan_analytics.jobs.scoring
import loan_analytics.reading.loans  # noqa: F401
