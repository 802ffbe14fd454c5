"""From a data frame, and perhaps a formula, to a matrix. `encoding` is the way in.

pandas, SciPy and formulaic are slow to import, so each is imported where it is needed.
"""
