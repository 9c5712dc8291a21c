"""Scores, tables and reports."""
