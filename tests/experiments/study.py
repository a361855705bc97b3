"""A small study on disk, and a task that can fail or kill on cue."""

import os
import signal
from pathlib import Path

from pyro_gsnn import write_npz
from tests.stores import new_store, query


def cued(classifier, graph, folder):
    """Notes each start. A file named fail-N, kill-N or interrupt-N acts once, on seed N."""
    seed = classifier.options.seed
    with Path(folder, "starts").open("a") as starts:
        starts.write(f"{seed}\n")
    actions = {
        "fail": lambda: 1 / 0,
        "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
        "interrupt": lambda: classifier.fit(
            graph, on_epoch=lambda epoch, record: signal.raise_signal(signal.SIGINT)
        ),
    }
    for name, action in actions.items():
        if (cue := Path(folder, f"{name}-{seed}")).exists():
            cue.unlink()
            action()
    return {"score": seed / 10}


class Study:
    def __init__(self, folder, graph):
        self.folder, self.graph_file = folder, folder / "graph.npz"
        new_store(folder)
        write_npz(graph, self.graph_file)

    def grid(self, text, name="grid"):
        """The runner's arguments for a grid with this text."""
        path = self.folder / f"{name}.toml"
        path.write_text(text.replace("GRAPH", str(self.graph_file)))
        return [str(path), "--work", str(self.folder)]

    def cued_grid(self, *cues):
        for cue in cues:
            (self.folder / cue).touch()
        return self.grid(
            f'seeds = 4\ntask = "{__name__}:cued"\ntask_args.folder = "{self.folder}"\n'
            'data.Planted.graph = "GRAPH"\nmodels.GCN.model = "gcn"'
        )

    def starts(self):
        return sorted(map(int, (self.folder / "starts").read_text().split()))

    def seeds(self, status="FINISHED"):
        sql = (
            f"select value from runs join params using (run_uuid) where key = 'seed' and status = '{status}'"
        )
        return sorted(int(seed) for (seed,) in query(self.folder, sql))
