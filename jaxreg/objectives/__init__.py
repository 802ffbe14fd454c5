"""Objectives: values, gradients, lines and curvature, as optimizers see them."""
