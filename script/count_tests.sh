#!/usr/bin/env bash
# Sums up the logs that `make test` leaves in the given folder.
set -euo pipefail
cd "$1"
awk '/^test result:/ { passed += $4; ignored += $8 }
     END { printf "Rust:        %d passed, %d ignored\n", passed, ignored }' rust.log
echo "Common Test: $(grep -aoE '(All|Skipped) [0-9]+ .*' common_test.log | tail -n 1)"
echo "Black box:   $(tail -n 1 black_box.log | sed 's/^=* //; s/ =*$//')"
