"""The names that ``--dataset`` takes, and the rates of the published poisoned graphs."""

DATASETS = ("cora", "citeseer", "pubmed", "cora-lcc", "citeseer-lcc", "polblogs", "digits")
# Rate 0 is the clean graph with the split that the poisoned ones come with.
ATTACK_RATES = (0.0, 0.05, 0.1, 0.15, 0.2, 0.25)
