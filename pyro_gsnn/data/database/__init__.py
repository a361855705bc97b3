"""Reading a database: its tables, their keys and times, and the examples to label."""
