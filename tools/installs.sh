#!/usr/bin/env bash
# Installs the last commit in each way that a user might, and runs the main job from another folder.
# Usage: tools/installs.sh PYTHON [wheel] [sdist] [git] [no-compiler]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$1" -m venv "$work/venv"
shift
export PATH="$work/venv/bin:$PATH"
cd "$work"
git clone --quiet "$root" source
pip install --quiet build

for way in ${*:-wheel sdist git no-compiler}; do
  core="(compiled core)"
  rm -rf dist source/build
  case $way in
    wheel | sdist)
      python -m build "--$way" --outdir dist source > build.log
      pip install --quiet --no-cache-dir dist/*
      ;;
    git) pip install --quiet "git+file://$work/source" ;;
    no-compiler)
      CC=no-such-compiler pip install --quiet ./source
      core="(uncompiled core)"
      ;;
    *) echo "unknown way: $way" >&2 && exit 2 ;;
  esac
  regraft --version | grep -F "$core"
  python -c 'import importlib.resources as r; assert (r.files("regraft") / "py.typed").is_file()'
  regraft opt source/tests/corpus/two_trips/computation.pb --passes optimize -o small.rg
  regraft run small.rg --arg '{"state": 0, "x": [1, 2, 3]}' | grep '^\[2.0, 0.666'
  regraft check fuse_maps --max-examples 10
  regraft explain small.rg --passes simplify -o trace.html
  echo "ok: $way on $(python --version)"
  pip uninstall --quiet --yes regraft
done
