#!/usr/bin/env bash
# Tests fixfeed against software and data that it did not produce: QuickFIX and its acceptance
# scripts, stunnel, aiokdb, DuckDB, tshark, tcpreplay and simulated venues. Installs what it needs on
# Debian. Without root, the tests that need namespaces are reported as skipped.
# Arguments go to pytest, and the Rust tests are then left out: tests/interop.sh -k tls
set -euo pipefail
cd "$(dirname "$0")/.."
source tests/interop/tools.sh

FIXFEED_TEST_DATA=$(realpath -m "${FIXFEED_TEST_DATA:-../shared/data}")
if [[ ! -d $FIXFEED_TEST_DATA ]]; then
    echo "no outside test data in $FIXFEED_TEST_DATA: set FIXFEED_TEST_DATA to its folder" >&2
    exit 1
fi
export FIXFEED_TEST_DATA
export FIXFEED_ACCEPTANCE=${FIXFEED_ACCEPTANCE:-$FIXFEED_TEST_DATA/acceptance}
export INTEROP_FIXFEED=$target/debug/fixfeed
export INTEROP_QUICKFIX_PEER=$target/quickfix_peer

need_packages openssl stunnel4 systemd redis-server libfaketime iproute2 ethtool nftables tshark \
    tcpreplay keepalived
need_python_tools
build_with_quickfix tests/interop/quickfix_peer.cpp
if [[ ${FIXFEED_TEST_FEATURES:-} =~ s3|all-features ]]; then
    need_seaweedfs
    export INTEROP_WEED=$target/seaweedfs/bin/weed
fi

features=${FIXFEED_TEST_FEATURES:---features=uring-tests}
cargo build --locked "$features"
if (($# == 0)); then
    cargo test --locked "$features" -- --ignored outside_data a_million_messages
fi
# These tests mostly wait on timers, so more workers than cores still pay.
"$venv/bin/pytest" --quiet -rfEs --numprocesses 3 --dist worksteal tests/interop "$@"
