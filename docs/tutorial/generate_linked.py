"""Writes the linked tutorial's three tables: a made-up bank's accounts, their devices, and the logins."""

from pathlib import Path

import numpy as np

ACCOUNTS, RINGS, RING_SIZE, CHECKED = 400, 8, 5, 120

rng = np.random.default_rng(0)
rings = rng.permutation(ACCOUNTS)[: RINGS * RING_SIZE].reshape(RINGS, RING_SIZE)
checked = rng.permutation(ACCOUNTS) < CHECKED

accounts = ["id,age_days,spend,country,label"]
for account in range(ACCOUNTS):
    fraud = account in rings
    age, spend = rng.lognormal(5.4 if fraud else 5.9, 0.8), rng.lognormal(4, 0.7)
    label = ("fraud" if fraud else "ok") if checked[account] else ""
    accounts.append(f"a{account},{age:.0f},{spend:.2f},{rng.choice(['DE', 'FR', 'NL'])},{label}")

# Most accounts have a device to themselves. Rings share a few, and so do honest households.
users = [[account] for account in range(ACCOUNTS) if rng.random() < 0.7]
users += [rng.choice(np.setdiff1d(range(ACCOUNTS), rings), 3, replace=False).tolist() for _ in range(60)]
honest = len(users)
users += [rng.choice(ring, 3, replace=False).tolist() for ring in rings for _ in range(3)]

devices, logins = ["id,os,emulator"], []
for device, place in enumerate(rng.permutation(len(users))):
    emulator = rng.random() < (0.05 if place < honest else 0.4)
    devices.append(f"d{device},{rng.choice(['android', 'ios', 'windows'])},{emulator:d}")
    logins += [(account, device) for account in users[place]]

tables = {"accounts.csv": accounts, "devices.csv": devices}
tables["logins.csv"] = ["account,device", *(f"a{account},d{device}" for account, device in sorted(logins))]
tables["all_frauds.csv"] = ["id", *(f"a{account}" for account in np.sort(rings, axis=None))]
for name, lines in tables.items():
    Path(__file__).with_name(name).write_text("\n".join(lines) + "\n")
