"""A database with times whose large tables only the workers read. docs/cluster.md has the steps.

The workers sort each such table into the order that one process gives it, so its rows have the same numbers.
Then they run the code of one process on parts of the database, each with all the rows of a few nodes.
"""
