"""Writes the tutorial's two tables: a made-up shop's products, and the pairs that were bought together."""

from pathlib import Path

import numpy as np

PRODUCTS, LABELLED, PAIRS = 300, 60, 900
WORDS = {
    "kitchen": ["pan", "knife", "bowl", "kettle", "whisk", "grater"],
    "garden": ["hose", "rake", "seeds", "planter", "shears", "trowel"],
    "camping": ["tent", "lantern", "stove", "mat", "compass", "flask"],
}
COMMON = ["steel", "large", "small", "set", "green", "folding", "light", "classic", "case", "spare"]

rng = np.random.default_rng(0)
departments = rng.choice(list(WORDS), PRODUCTS, p=[0.5, 0.3, 0.2])
labelled = rng.permutation(PRODUCTS) < LABELLED

products = ["sku,price,material,description,department"]
for sku, department in enumerate(departments):
    noun = rng.choice(WORDS[department if rng.random() < 0.6 else rng.choice(list(WORDS))])
    description = " ".join([*rng.choice(COMMON, 3, replace=False), noun])
    price = rng.lognormal(3.3 if department == "camping" else 2.9, 0.5)
    material = rng.choice(["metal", "plastic", "wood"])
    products.append(f"{sku:04},{price:.2f},{material},{description},{department if labelled[sku] else ''}")

pairs: set[tuple[int, ...]] = set()
while len(pairs) < PAIRS:
    first, second = sorted(rng.choice(PRODUCTS, 2, replace=False))
    if departments[first] == departments[second] or rng.random() < 0.1:
        pairs.add((first, second))
edges = ["source,target", *(f"{first:04},{second:04}" for first, second in sorted(pairs))]

for name, lines in (("products.csv", products), ("bought_together.csv", edges)):
    Path(__file__).with_name(name).write_text("\n".join(lines) + "\n")
