"""Processes that prepared different fits. Whole commands in two processes are in test_long_fits.py."""

import sys
from datetime import timedelta

import pytest
import torch
import torch.distributed as distributed
from torch.multiprocessing import start_processes

from pyro_gsnn import InputError
from pyro_gsnn.training.parallel import Group

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks, which spares importing torch twice")


def disagree(rank, store):
    distributed.init_process_group("gloo", f"file://{store}", timedelta(seconds=60), world_size=2, rank=rank)
    group = Group(torch.device("cpu"))
    with pytest.raises(InputError, match="Process 1 prepared networks of other sizes"):
        group.start_alike({"weight": torch.zeros((2, 3) if rank else (3, 2))}, 0)
    with pytest.raises(InputError, match="Process 1 prepared networks of other sizes"):
        group.start_alike({f"copy.{at}": torch.zeros(2) for at in range(1 + rank)}, 0)
    with pytest.raises(InputError, match=r"different epochs, \(7, 0\)"):
        group.start_alike({"weight": torch.zeros(2)}, 0 if rank else 7)
    weights = {"weight": torch.full((2,), 1.0 + rank)}
    group.start_alike(weights, 7)
    assert weights["weight"].tolist() == [1, 1]
    distributed.destroy_process_group()


def test_every_process_stops_with_the_cause_unless_all_agree(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    start_processes(disagree, (tmp_path / "store",), nprocs=2, start_method="fork")
