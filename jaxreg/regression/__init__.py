"""Fits, paths of penalties, cross-validation and model files."""
