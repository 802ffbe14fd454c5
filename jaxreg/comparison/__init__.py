"""Fair comparisons of optimizers."""
