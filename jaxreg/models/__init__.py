"""From a user's frame, names and labels to a `Problem`, and from coefficients to predictions."""
