#!/usr/bin/env bash
# Builds, tests, sanitises and benchmarks the CUDA kernels, without a network:
#
#     benchmarks/on_gpu.sh [OUTPUT_FOLDER]
#
# It needs nvcc, and a Python (PYTHON, or python3) with a CUDA torch, this package's dependencies
# and hypothesis. The steps' time limits add up to under eight minutes.
set -uo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
out=${1:-runs/gpu}
mkdir -p "$out"
failed=()

step() {
    local name=$1 seconds=$2
    shift 2
    echo "== $name"
    timeout "$seconds" "$@" >"$out/$name.log" 2>&1 || failed+=("$name")
    tail -n 15 "$out/$name.log"
}

step build 100 env SGRL_REQUIRE_NATIVE=1 "$python" -m pip install --no-index --no-deps --no-build-isolation -e .
step load 20 "$python" -c "
import torch
from sgrl_dgl import ops
print(torch.cuda.get_device_name())
assert ops.backend_name('cuda') == 'cuda'"
if [ ${#failed[@]} -eq 0 ]; then
    step tests 80 "$python" -m pytest -q tests/ops tests/training -k '(cuda or gpu) and not emulated'
    for tool in memcheck racecheck; do
        step "$tool" 60 env PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool "$tool" \
            --error-exitcode 1 --kernel-name kns=sgrl "$python" -m pytest -q tests/ops/test_values.py \
            -k 'cuda and not emulated and (hubs or layouts or blocks or grid)'
    done
    step benchmarks 150 "$python" -m pytest -q benchmarks --benchmark-only --device cuda \
        --record "$out/cuda.json" -k 'not (compiled or COO or loading)'
fi
[ ${#failed[@]} -eq 0 ] && echo "All steps passed." && exit 0
echo "Failed: ${failed[*]}. The logs are in $out." >&2
exit 1
