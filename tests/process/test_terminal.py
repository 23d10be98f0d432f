"""A user at an interactive bash. A test that takes `run` also holds for bash without plugstate."""

import os
import shlex
import signal
import sys
import termios

import psutil
import pytest

from tests.process.jobs import (
    CTRL_BACKSLASH,
    CTRL_C,
    CTRL_D,
    CTRL_Z,
    RUN,
    bash_on_a_terminal,
    is_gone,
    state,
    until,
)

pytestmark = pytest.mark.slow

# The terminal echoes what is typed, so each mark is something that only running it produces.
READY, PID = "echo pid=$$", r"pid=(\d+)\s"
ECHO = f"sh -c '{READY}; exec sed s/in/out/'"


@pytest.fixture
def terminal(tmp_path):
    with bash_on_a_terminal(tmp_path) as terminal:
        yield terminal


@pytest.fixture(params=[RUN, "env"], ids=["run", "bash"])
def run(request):
    return request.param


def reads_to_its_end(terminal):
    terminal.enter("in")
    terminal.expect("out")
    terminal.press(CTRL_D)
    return terminal.status() == 0


def test_a_repl_survives_ctrl_c(terminal, run):
    terminal.enter(f"{run} {shlex.quote(sys.executable)} -ISq")
    terminal.expect(">>> ")
    for _ in range(2):
        terminal.enter("import time; print(6 * 7, 'up'); [time.sleep(0.05) for _ in range(9999)]")
        terminal.expect("42 up")
        terminal.press(CTRL_C)
        terminal.expect("KeyboardInterrupt", traceback=True)
        terminal.expect(">>> ")
    terminal.enter("raise SystemExit(4)")

    assert terminal.status() == 4


SECOND_CTRL_C_AFTER_THE_KEEPER_HAS_REPORTED = """
import os, signal
from plugstate_cli.process.child import _Child

def catch_up_and_press_ctrl_c(self, catch_up=_Child._catch_up):
    _Child._catch_up = catch_up
    catch_up(self)
    os.killpg(0, signal.SIGINT)
    print("pressed", flush=True)

_Child._catch_up = catch_up_and_press_ctrl_c
"""


def test_a_second_ctrl_c_at_any_moment_is_still_commands_to_decide(tmp_path):
    with bash_on_a_terminal(tmp_path, HOOK=SECOND_CTRL_C_AFTER_THE_KEEPER_HAS_REPORTED) as terminal:
        terminal.enter(f"{RUN} sh -c 'trap \"\" INT; {READY}; exec sed s/in/out/'")
        terminal.expect(PID)
        terminal.press(CTRL_C)
        terminal.expect("pressed")
        terminal.press(CTRL_D)

        assert terminal.status() == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands over orphans")
@pytest.mark.parametrize(
    ("key", "trap", "status"),
    [(CTRL_C, ":", 130), (CTRL_C, 'trap "exit 130" INT', 130), (CTRL_BACKSLASH, ":", 131)],
)
def test_a_key_that_ends_command_leaves_no_straggler(terminal, key, trap, status):
    straggler = r'sh -c "echo pid=\$\$; exec sleep 600"'
    terminal.enter(f"ulimit -c 0; {RUN} sh -c '{trap}; {straggler} & wait'")
    pid = terminal.expect(PID)
    terminal.press(key)

    assert terminal.status() == status
    assert is_gone(pid)


@pytest.mark.parametrize("shell", ["eval", "bash -c"])
def test_ctrl_c_ends_the_shells_loop(terminal, run, shell):
    terminal.enter(f"{shell} {shlex.quote(f'for i in 1 2; do {run} {ECHO}; done')}")
    terminal.expect(PID)
    terminal.press(CTRL_C)

    assert terminal.status() == 130


def test_ctrl_c_in_a_hook_ends_the_shells_loop(terminal):
    hook = "import os, time; print(f'pid={os.getpid()}'); time.sleep(600)"
    terminal.enter(f"for i in 1 2; do HOOK={shlex.quote(hook)} {RUN} true; done")
    terminal.expect(PID)
    terminal.press(CTRL_C)

    terminal.expect("stopped by SIGINT")
    assert terminal.status() == 130


def test_sigint_to_the_runner_alone_stops_it_at_a_terminal_too(terminal):
    terminal.enter(f"{RUN} sh -c 'trap \"\" INT; {READY}; exec sleep 600'")
    command = terminal.expect(PID)
    [runner] = psutil.Process(terminal.shell.pid).children()
    runner.send_signal(signal.SIGINT)

    assert terminal.status() == 130
    assert is_gone(command)


def test_ctrl_z_suspends_command_and_fg_resumes_it(terminal, run):
    terminal.enter(f"{run} {ECHO}")
    command = terminal.expect(PID)
    for _ in range(2):
        terminal.press(CTRL_Z)
        terminal.expect("Stopped")
        terminal.status()
        assert state(command) == psutil.STATUS_STOPPED
        terminal.enter("fg")
        until(lambda: state(command) != psutil.STATUS_STOPPED)
        terminal.enter("in")
        terminal.expect("out")

    assert reads_to_its_end(terminal)


@pytest.mark.parametrize("name", ["TSTP", "STOP"])
def test_the_prompt_returns_when_command_suspends_itself(terminal, run, name):
    terminal.enter(f"{run} sh -c 'kill -{name} $$; exit 4'")
    terminal.expect("Stopped")
    terminal.status()
    terminal.enter("fg")

    assert terminal.status() == 4


def test_command_may_ignore_ctrl_z(terminal, run):
    terminal.enter(f"{run} sh -c 'trap \"\" TSTP; {READY}; exec sed s/in/out/'")
    terminal.expect(PID)
    terminal.press(CTRL_Z)

    assert reads_to_its_end(terminal)


def test_a_background_job_waits_for_the_terminal(terminal, run):
    terminal.enter(f"set -b; {run} {ECHO} &")
    terminal.expect("Stopped")
    terminal.enter("fg")
    until(lambda: os.tcgetpgrp(terminal.screen) != terminal.shell.pid)

    assert reads_to_its_end(terminal)


def test_a_pager_has_the_keyboard_while_command_runs(terminal, run):
    pager = f"sh -c 'read line; {READY}; sed s/in/out/ </dev/tty'"
    terminal.enter(f"{run} yes | {pager}")
    terminal.expect(PID)

    assert reads_to_its_end(terminal)


def test_an_interactive_shell_can_be_command(terminal, run):
    terminal.enter(f"{run} bash --norc --noediting; echo back=$?")
    terminal.status()
    terminal.enter(ECHO)
    terminal.expect(PID)
    terminal.press(CTRL_C)
    assert terminal.status() == 130
    terminal.enter("exit 4")

    terminal.expect("back=4")


def test_the_terminal_echoes_again_after_command_is_killed(terminal, run):
    terminal.enter(f"{run} sh -c 'stty -echo; kill -KILL $$'")
    terminal.status()

    assert termios.tcgetattr(terminal.screen)[3] & termios.ECHO


def test_closing_the_terminal_stops_command(terminal):
    terminal.enter(f"{RUN} sh -c 'trap \"\" HUP; {READY}; exec sleep 600'")
    command = terminal.expect(PID)
    terminal.hang_up()

    until(lambda: is_gone(command))
