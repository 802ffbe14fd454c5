"""What every layer needs from JAX and the system: precision, pytrees, safe caching, files."""
