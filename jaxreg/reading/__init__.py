"""Reading the tables that people save, for the command and for streams.

`formats.read_table` finds the table in a file, and `columns` says what its cells mean.
Nothing here imports JAX.
"""
