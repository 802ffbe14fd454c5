"""Optimizers and the directions and step rules that they are made of."""
