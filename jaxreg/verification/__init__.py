"""Checks of derivatives: those written by hand against JAX's, and JAX's against differences."""
