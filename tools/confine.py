"""Run a command where it has only a loopback interface and can leave no process behind.

    python tools/confine.py COMMAND [ARGUMENT ...]

TFF's local runtime starts a worker that listens on every interface, without authentication,
and has no option to do otherwise. This gives the command network and process namespaces of its
own. It needs Linux, `unshare` from util-linux, and unprivileged user namespaces.
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys

_SET_INTERFACE_FLAGS = 0x8914  # SIOCSIFFLAGS
_UP = 1  # IFF_UP
_INSIDE = "--inside"


def main(command: list[str]) -> None:
    if not command:
        sys.exit(__doc__)
    if command[0] != _INSIDE:
        namespaces = ["--map-root-user", "--net", "--pid", "--fork", "--kill-child"]
        os.execvp("unshare", ["unshare", *namespaces, sys.executable, __file__, _INSIDE, *command])
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    # This is the first process of its namespace: when it exits, the kernel ends all the others.
    sys.exit(subprocess.call(command[1:]))


if __name__ == "__main__":
    main(sys.argv[1:])
