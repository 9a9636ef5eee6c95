"""On PYTHONPATH, this takes from every Python process what Python's manual marks as Unix only."""

import os
import select
import signal
import socket
import subprocess
import sys

UNIX_ONLY = {
    os: "fork forkpty openpty killpg setsid mkfifo getuid sched_getaffinity O_NONBLOCK O_DIRECTORY",
    signal: "SIGHUP SIGQUIT SIGUSR1 SIGUSR2 SIGALRM alarm setitimer pthread_kill pthread_sigmask",
    socket: "AF_UNIX",
}
_select, _start = select.select, subprocess.Popen.__init__


def _select_sockets(read, write, error, *timeout):
    assert all(isinstance(one, socket.socket) for one in (*read, *write, *error))
    return _select(read, write, error, *timeout)


def _start_without_descriptors(self, *arguments, **options):
    assert not options.get("pass_fds") and not options.get("preexec_fn")
    _start(self, *arguments, **options)


select.select, subprocess.Popen.__init__ = _select_sockets, _start_without_descriptors
for module, names in UNIX_ONLY.items():
    for name in names.split():
        vars(module).pop(name, None)
sys.modules.update(dict.fromkeys(["fcntl", "termios", "tty", "pty", "resource", "grp"]))
print("like Windows", file=sys.stderr)
