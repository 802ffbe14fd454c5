"""The race against the peers. Nothing here imports JAX until it runs, for intelex's sake."""
