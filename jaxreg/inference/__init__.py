"""How far a fit can be trusted: covariances, tests, intervals and diagnostics, for any loss."""
