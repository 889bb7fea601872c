#!/usr/bin/env bash
# Installs each kind of distribution into a clean environment outside the checkout, and fits there.
set -euo pipefail
checkout="$(cd "$(dirname "$0")/../.." && pwd)"
scratch="$(mktemp -d)"
trap 'wait; rm -rf "$scratch"' EXIT
cd "$scratch"

check() {
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check "$2"
  "$1/bin/python" -I "$checkout/tests/tools/installed.py"
}

check wheel "$checkout"/dist/*.whl

# These two compile, side by side. The wheel has shown that every instruction set does.
export SKBUILD_CMAKE_DEFINE="LMFAST_ISAS=baseline"
check sdist "$checkout"/dist/*.tar.gz &
check git "git+file://$checkout"
wait $!
