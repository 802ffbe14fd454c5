"""Design matrices: the only code that knows how X is stored."""
