"""Scores, the classical yardstick, and reports."""
