"""Summaries as text, HTML and LaTeX, and plots."""
