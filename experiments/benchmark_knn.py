"""CPU time and recall of --knn 10 as the rows grow, on five overlapping clusters.

Usage: python experiments/benchmark_knn.py [--rows 20000 200000] [--columns 32] [--factors 8]
"""

import argparse
import time

import numpy as np
from sklearn.neighbors import NearestNeighbors

from pyro_gsnn.data.tables.edges.neighbours import nearest_neighbours

NEIGHBOURS = 10
CHECKED_ROWS = 2000


def make_rows(count: int, columns: int, factors: int) -> np.ndarray:
    """The search gets harder with the number of independent factors, which can be at most ``columns``."""
    rng = np.random.default_rng(0)
    centres, directions = rng.standard_normal((5, factors)), rng.standard_normal((columns, factors))
    points = centres[rng.integers(5, size=count)] + rng.standard_normal((count, factors))
    return (points @ np.linalg.qr(directions)[0].T).astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[20_000, 200_000])
    parser.add_argument("--columns", type=int, default=32)
    parser.add_argument("--factors", type=int, default=8)
    arguments = parser.parse_args()
    print(f"{'rows':>10} {'CPU seconds':>12} {'recall':>7} {'exact, extrapolated':>20}")
    for count in arguments.rows:
        points = make_rows(count, arguments.columns, arguments.factors)
        started = time.process_time()
        links = nearest_neighbours(points, NEIGHBOURS)
        searched = time.process_time()
        checked = points[:CHECKED_ROWS]
        true = NearestNeighbors().fit(points).kneighbors(checked, NEIGHBOURS + 1)[1][:, 1:]
        exact = (time.process_time() - searched) * count / len(checked)
        recall = links[np.repeat(np.arange(len(checked)), NEIGHBOURS), true.ravel()].mean()
        print(f"{count:>10,} {searched - started:>12.1f} {recall:>7.3f} {exact:>20.1f}")


if __name__ == "__main__":
    main()
