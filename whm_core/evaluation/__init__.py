"""Scores for neighbours, and how far their differences can be trusted."""
