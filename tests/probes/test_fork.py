"""The fork that reads an environment: it changes no result, and never outlives the check."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from envcheck.model.environment import Environment, Python
from envcheck.probes import fork
from tests.support import ROOT
from tests.support.envs import Env, built

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


@pytest.fixture
def allowed(monkeypatch):
    monkeypatch.setattr(fork, "_allowed", True)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    monkeypatch.setattr(sys, "_current_frames", lambda: {0: None})  # other tests leave threads behind


def whose():
    return Environment(Python(version=str(os.getpid())))


def ended(started):
    try:
        return started.value()
    finally:
        started.stop()


def test_the_value_comes_from_another_process(allowed):
    pid = int(ended(fork.start(whose)).python.version)
    assert pid != os.getpid() and not os.path.exists(f"/proc/{pid}")


def test_a_caller_of_the_api_is_never_forked():
    assert fork.start(whose) is None


def test_nor_is_a_process_with_a_second_thread(monkeypatch):
    monkeypatch.setattr(fork, "_allowed", True)
    done = threading.Event()
    threading.Thread(target=done.wait).start()
    try:
        assert fork.start(whose) is None
    finally:
        done.set()


def test_a_limit_on_processes_costs_nothing(allowed, monkeypatch):
    def refuse():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", refuse)
    before = os.listdir("/proc/self/fd")
    assert fork.start(whose) is None
    assert len(os.listdir("/proc/self/fd")) <= len(before)


@pytest.mark.parametrize("fail", [lambda: os.kill(os.getpid(), signal.SIGKILL), lambda: 1 / 0, sys.exit])
def test_the_work_of_a_fork_that_fails_is_done_here(allowed, fail):
    here = os.getpid()
    assert ended(fork.start(lambda: whose() if os.getpid() == here else fail())) == whose()


def test_a_fork_that_is_still_at_work_is_ended(allowed):
    started = fork.start(lambda: time.sleep(3600))
    started.stop()
    with pytest.raises(ChildProcessError):
        os.waitpid(started._pid, os.WNOHANG)


def test_the_report_is_the_same_with_and_without(tmp_path):
    env = Env(tmp_path)
    env.torch()
    env.wheel("ops", "1.0", built("ops", cuda="11.8", runtime="libcudart.so.11.0"))
    (env.site / "broken-1.0.dist-info").mkdir()

    def report(cores):
        code = f"import os; os.sched_getaffinity = lambda _: {cores}; from envcheck.__main__ import main; main()"
        words = [sys.executable, "-c", code, "--python", env.prefix, "--gpu", "H100", "--driver", "580.95.05", "--json"]
        variables = env.variables(PYTHONPATH=ROOT)
        return json.loads(subprocess.run(words, cwd=env.folder, env=variables, stdout=subprocess.PIPE).stdout)

    alone, forked = report({0}), report({0, 1})
    assert alone["findings"] and alone["not_checked"]
    assert alone == forked
