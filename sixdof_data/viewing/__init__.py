"""Summaries and pictures of a dataset."""
