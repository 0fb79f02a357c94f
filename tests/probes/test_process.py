import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from envcheck.probes import process
from envcheck.probes.process import Child, Result, run
from tests.support import ROOT
from tests.support.processes import ends


def shell(script, timeout=20):
    return run(["/bin/sh", "-c", script], timeout)


def test_gives_both_streams_and_the_status():
    assert shell("echo out; echo err >&2; exit 3") == Result(3, "out\nerr\n", False)


def test_a_signal_is_a_negative_status():
    assert shell("kill -TERM $$").status == -signal.SIGTERM


@pytest.mark.parametrize("argv", [["/no/such/program"], ["/"], ["nul\0byte"], []])
def test_what_cannot_start_has_no_status(argv):
    assert run(argv, 5) == Result(None, "", False)


def test_there_is_no_input_to_wait_for():
    assert shell("cat; echo end").output == "end\n"


def test_variables_replace_ours():
    assert run(["/bin/sh", "-c", "echo $A$HOME"], 20, {"A": "1"}).output == "1\n"


def test_bytes_that_are_no_text_survive():
    assert shell(r"printf 'a\377\r\n'").output == "a\ufffd\n"


def test_a_hang_ends_with_what_it_started_and_leaves_nothing_behind():
    threads = threading.active_count()
    program = Child(["/bin/sh", "-c", "sleep 60 & echo $$ $!; wait"])
    lines = program.lines(20)
    parent, grandchild = next(lines).split()
    result = program.result(0.1)
    assert (result.status, result.timed_out) == (None, True)
    assert not os.path.exists(f"/proc/{parent}")  # not even as a zombie
    assert threading.active_count() == threads
    assert ends(grandchild)


def test_a_hang_with_the_pipe_closed_is_still_a_hang():
    assert shell("exec sleep 60 >&- 2>&-", 0.2).timed_out


def test_a_grandchild_that_keeps_the_pipe_is_ended_and_not_waited_for():
    result = shell("sleep 600 & echo $!")
    assert (result.status, result.timed_out) == (0, False)
    assert ends(int(result.output))


def test_a_guard_works_where_our_streams_are_closed():
    source = "import os; from envcheck.probes.process import run; os.closerange(0, 3); "
    source += "os._exit(run(['/bin/sh', '-c', 'sleep 0.3; exit 7'], 60).status)"
    assert subprocess.call([sys.executable, "-c", source], cwd=ROOT) == 7


def test_a_guard_leaves_no_file_open():
    before = os.listdir("/proc/self/fd")
    assert shell("sleep 0.1; echo done").output == "done\n"
    assert os.listdir("/proc/self/fd") == before


@pytest.mark.parametrize("path", [".", "", ":/usr/bin", "/usr/bin/../nowhere:bin/..:"])
def test_a_wrapper_finds_no_program_in_the_current_folder(tmp_path, monkeypatch, path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "helper").symlink_to("/bin/sh")
    monkeypatch.chdir(tmp_path)
    assert run(["/bin/sh", "-c", "helper -c :"], 20, {"PATH": path}).status == 127


def test_a_child_that_cannot_be_killed_is_left(monkeypatch):
    survivors = []
    monkeypatch.setattr(os, "killpg", lambda pid, signal: survivors.append(pid))
    monkeypatch.setattr(process, "_GRACE", 0.01)
    monkeypatch.setattr(process, "_GUARD", "read -r line")  # the real one would kill it
    assert run(["sleep", "60"], 0.05) == Result(None, "", True)
    monkeypatch.undo()
    os.killpg(survivors[0], 9)  # it raises if the child is gone


def test_output_is_bounded():
    result = run([sys.executable, "-S", "-c", "print('x' * 3000000)"], 20)
    assert (result.status, len(result.output)) == (0, process.OUTPUT_LIMIT)


def test_an_endless_flood_times_out():
    assert run(["yes"], 0.2).timed_out


def test_lines_are_whole_however_they_arrive():
    program = Child(["/bin/sh", "-c", r"printf 'a\nb'; sleep 0.1; printf 'c\r\nd'"])
    assert list(program.lines(20)) == ["a", "bc", "d"]
    assert (program.status, program.timed_out) == (0, False)


def test_patience_is_for_each_line(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(process, "time", type("Clock", (), {"monotonic": lambda: now[0], "sleep": time.sleep}))
    program = Child(["/bin/sh", "-c", "for n in 1 2 3; do echo $n; sleep 0.05; done"])
    seen = []
    for line in program.lines(10):
        seen.append(line)
        now[0] += 8
    assert (seen, program.timed_out) == (["1", "2", "3"], False)
