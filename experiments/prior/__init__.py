"""Makes the weights of ``--prior learned``: python -m experiments.prior --help"""
