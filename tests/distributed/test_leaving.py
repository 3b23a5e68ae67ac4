"""However and whenever a rank goes, the job ends."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.distributed.launching import ROOT, mpiexec

JOIN = "comm = D.create_communicator()"
SLEEP = "time.sleep(1000)"


def run(both, zero, one, importing="from chainerlite import distributed as D", *runner):
    Path("job.py").write_text(
        f"import os, subprocess, sys, time\n{importing}\n{both}\n"
        f"if os.environ['PMI_RANK'] == '0':\n    {zero}\nelse:\n    {one}\n"
    )
    done = mpiexec(2, *runner, "job.py")
    assert "timed out" not in (done.stdout + done.stderr).lower()
    return done


@pytest.mark.slow
@pytest.mark.parametrize(
    ("both", "zero", "one", "message"),
    [
        ("", SLEEP, "1 / 0", "Rank 1 of 2 ends the job: ZeroDivisionError"),
        ("", SLEEP, "sys.exit('no data')", "Rank 1 of 2 ends the job: SystemExit: no data"),
        ("", JOIN, "pass", "create_communicator: needs rank 1, which has exited"),
        (JOIN, "comm.recv(1, 0)", "sys.exit(0)", "recv: needs rank 1, which has exited"),
        (JOIN, "comm.mpi_comm.recv()", "pass", "recv: needs a rank, and the others have exited"),
        (JOIN, "comm.send_obj(bytes(1 << 24), 1)", "pass", "send: needs rank 1"),
        (JOIN, "comm.mpi_comm.Barrier()", "raise SystemExit", "but rank 1 has exited"),
        (JOIN, "comm.bcast_obj(1)", "sys.modules['mpi4py.MPI'].Finalize()", "rank 1 has exited"),
    ],
)
def test_nobody_waits_for_a_rank_that_has_gone(both, zero, one, message):
    done = run(both, zero, one)
    assert done.returncode != 0
    assert message in done.stderr


def test_a_rank_that_vanishes_ends_an_old_script():
    done = run("", SLEEP, "os._exit(3)", "import chainermn", "-m", "chainerlite", "run")
    assert done.returncode != 0


@pytest.mark.slow
def test_a_rank_may_finish_long_before_another():
    caught = "try:\n    sys.exit(1)\nexcept SystemExit as error:\n    assert error.code == 1"
    late = "time.sleep(2.5); print(comm.recv_obj(1), comm.mpi_comm.recv())"
    done = run(f"{JOIN}\n{caught}", late, "comm.send_obj('last', 0); comm.mpi_comm.send('word', 0)")
    assert (done.returncode, done.stdout.split()) == (0, ["last", "word"])


UNTOUCHED = """import sys; before = sys.exit, sys.excepthook; import chainerlite.distributed
assert before == (sys.exit, sys.excepthook) and 'mpi4py' not in sys.modules"""


def test_the_child_of_a_rank_is_no_rank():
    child = f"subprocess.run([sys.executable, '-c', {UNTOUCHED!r}], check=True, close_fds=False)"
    done = run("", child, "pass")
    assert done.returncode == 0, done.stderr


def test_a_script_that_does_not_import_it_starts_no_mpi():
    check = "assert 'mpi4py' not in sys.modules"
    done = run("", check, check, "import chainer", "-m", "chainerlite", "run")
    assert done.returncode == 0, done.stderr


def test_importing_changes_nothing_outside_mpiexec():
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    assert subprocess.run([sys.executable, "-c", UNTOUCHED], env=environment).returncode == 0
