"""Named data sets and readers for users' files. Each gives a Graph."""
