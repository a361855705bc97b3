"""Writes accounts.csv and friends.csv for tasks.md: a made-up network with a question of each kind."""

import numpy as np

ACCOUNTS, GROUPS, PAIRS = 800, 20, 3200
INTERESTS = np.array(["books", "cooking", "music", "sport"])

rng = np.random.default_rng(0)
group = np.arange(ACCOUNTS) % GROUPS
fraud = rng.random(ACCOUNTS) < np.where(group < 2, 0.45, 0.005)
age = rng.normal(rng.uniform(25, 55, GROUPS)[group], 6).clip(18).round()
logins = rng.poisson(np.where(fraud, 14, 8))
spend = np.exp(0.03 * age + rng.normal(3, 0.5, GROUPS)[group] + rng.normal(0, 0.25, ACCOUNTS))
likes = rng.random((ACCOUNTS, len(INTERESTS))) < rng.choice([0.05, 0.85], (GROUPS, len(INTERESTS)))[group]
checked = rng.random(ACCOUNTS) < 0.5

accounts = ["id,age,logins,status,caught,interests,spend"]
for at in range(ACCOUNTS):
    known = [
        "fraud" if fraud[at] else "ok",
        "fraud" if fraud[at] else "",
        "|".join(INTERESTS[likes[at]]) or "none",
        f"{spend[at]:.2f}",
    ]
    accounts.append(
        ",".join([f"a{at}", f"{age[at]:.0f}", str(logins[at]), *(known if checked[at] else [""] * 4)])
    )

ones, others = rng.integers(ACCOUNTS, size=(2, PAIRS))
others = np.where(rng.random(PAIRS) < 0.85, others - group[others] + group[ones], others)
friends = [
    "source,target",
    *(f"a{one},a{other}" for one, other in zip(ones, others, strict=True) if one != other),
]

for name, lines in (("accounts.csv", accounts), ("friends.csv", friends)):
    with open(name, "w") as file:
        print(*lines, sep="\n", file=file)
