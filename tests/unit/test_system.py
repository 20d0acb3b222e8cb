"""The portable ways of knowing a process, and the bound on a log."""

import subprocess

import pytest

from agent_exchange._system import process
from agent_exchange._system.log import trim
from agent_exchange._system.process import Process, poll


@pytest.mark.parametrize("has_proc", sorted({process.HAS_PROC, False}))
def test_a_process_is_known_by_its_start_time_with_or_without_proc(monkeypatch, has_proc):
    monkeypatch.setattr(process, "HAS_PROC", has_proc)
    with subprocess.Popen(["sleep", "60"]) as child:
        known = Process.of(child.pid)
        assert (known.alive(), known.seems_alive(), Process(child.pid, "earlier").alive()) == (True, True, False)
        child.kill()
        assert poll(lambda: not known.alive(), 10)  # though nobody has reaped it
    assert not known.seems_alive()


def test_a_full_log_starts_afresh(tmp_path):
    (log := tmp_path / "log").write_bytes(b"x" * 1000)
    trim(log)
    assert log.stat().st_size == 1000
    log.write_bytes(b"x" * 2_000_000)
    trim(log)
    assert log.stat().st_size == 0
