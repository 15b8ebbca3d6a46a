"""Predictors that need no training, one per module."""
