"""The default method for a linear model whose convex loss has kinks."""
