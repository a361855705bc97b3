"""Fit the members on generated graphs, train the learned prior on their evidence, and write its weights.

python -m experiments.prior [--graphs 300] [--work FOLDER] [--out FILE]     Repeat the command to resume.

After a change to the members, the statistics or the generator, delete the folder first.
"""

import argparse
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from experiments.grid import HOME
from experiments.prior.cases import Case
from experiments.prior.generator import generated
from experiments.prior.training import Design, predicted, trained
from pyro_gsnn.backbones.pool.prior_network import WEIGHTS, PriorNetwork
from pyro_gsnn.core.files import atomic_file
from pyro_gsnn.core.metrics import score

GRAPHS = 300  # twenty minutes on one core
_SCORED = 300  # nodes of each graph
_CHECKED_EVERY = 7  # graphs; coprime to the generator's families, so that each is checked


def stored_cases(graphs: int, work: Path) -> list[Case]:
    """One for each seed from 0. Those that the folder has are not fitted again."""
    paths = [work / f"{seed}.safetensors" for seed in range(graphs)]
    for seed, path in enumerate(paths):
        if not path.exists() and (case := Case.of(generated(seed), seed, _SCORED)):
            case.save(path)
            print(f"Stored graph {seed + 1} of {graphs}", flush=True)
    return [Case.load(path) for path in paths if path.exists()]


def _gains(case: Case, network: PriorNetwork) -> list[float]:
    before, after = (score(predicted(case, each).numpy(), case.truth.numpy()) for each in (None, network))
    return [after[name] - before[name] for name in ("accuracy", "nll")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--graphs", type=int, default=GRAPHS)
    parser.add_argument("--work", type=Path, default=HOME / "work" / "prior")
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    parser.add_argument("--check", action="store_true", help="Write nothing; score on graphs left out.")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    cases = stored_cases(arguments.graphs, arguments.work)
    if arguments.check:
        network = trained([case for at, case in enumerate(cases) if at % _CHECKED_EVERY], Design())
        gains = np.array([_gains(case, network) for case in cases[::_CHECKED_EVERY]])
        for name, part in zip(("accuracy", "log loss"), gains.T, strict=True):
            print(
                f"{name}, less the standard prior's: {part.mean():+.4f} ± {part.std() / len(part) ** 0.5:.4f}"
            )
        return
    with atomic_file(arguments.out) as draft:
        safetensors.torch.save_file(trained(cases, Design()).state_dict(), draft)


if __name__ == "__main__":
    main()
