"""Sensitivity experiments: get a design run by one of three kinds of model, and analyse its outputs."""
