"""Reading the tables that people save, for the command. Nothing here imports JAX.

`formats.read_table` finds the table in a file, and `columns` says what its cells mean.
"""
