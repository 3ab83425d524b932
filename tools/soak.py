"""Runs the tests marked `soak` again and again, each time with a fresh seed."""

import argparse
import secrets
import subprocess
import sys
import time


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="no round starts after this")
    options, others = parser.parse_known_args()
    deadline = time.monotonic() + 60 * options.minutes
    rounds = 0
    while not rounds or time.monotonic() < deadline:
        seed = secrets.randbits(32)
        arguments = ["-q", "-m", "soak", "--hypothesis-profile=soak", f"--hypothesis-seed={seed}"]
        command = [sys.executable, "-m", "pytest", *arguments, *others]
        if status := subprocess.run(command, check=False).returncode:
            print("To repeat this round:", *command)
            return status
        rounds += 1
    print(f"Clean rounds: {rounds}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
