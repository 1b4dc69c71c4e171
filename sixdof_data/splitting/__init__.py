"""Assigning takes to train, valid and test."""
