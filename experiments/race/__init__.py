"""The race against the peers. Importing it loads only NumPy: each entrant names its own imports."""
