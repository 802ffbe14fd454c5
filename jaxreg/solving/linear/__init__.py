"""The default method for linear models, which runs on the host. See docs/internals.md."""
