"""One command that tests and times the product on a GPU: ``python -m experiments.check_cuda``."""
