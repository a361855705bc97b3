import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize(("own", "policy"), [({}, "PASSIVE"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "ACTIVE")])
def test_threads_are_told_not_to_spin_before_torch_loads_unless_the_user_chose(own, policy):
    script = "import os, sys, pyro_gsnn; print(os.environ['OMP_WAIT_POLICY'], 'torch' in sys.modules)"
    environment = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"} | own
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).split() == [
        policy.encode(),
        b"False",
    ]
