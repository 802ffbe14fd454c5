"""The driver that runs every optimizer, and the test behind `converged`."""
