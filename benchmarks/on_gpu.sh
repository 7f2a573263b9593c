#!/usr/bin/env bash
# Builds, measures, tests and sanitises the CUDA kernels, without a network:
#
#     benchmarks/on_gpu.sh [OUTPUT_FOLDER]
#
# PYTHON   a Python with a CUDA torch (default: python3)
# WHEELS   a folder of wheels, for the dependencies that it lacks
# STEPS    some of: build kernels commands tests memcheck racecheck epoch
# DEVICE   cuda, or cpu to rehearse without a GPU
# MINUTES  for all steps together (default: 8). The most valuable come first.
set -uo pipefail
cd "$(dirname "$0")/.."
export python=${PYTHON:-python3} device=${DEVICE:-cuda}
out=${1:-runs/gpu} steps=" ${STEPS:-build kernels commands tests memcheck racecheck epoch} "
deadline=$((SECONDS + 60 * ${MINUTES:-8})) failed=() missing=()
mkdir -p "$out"

if [ -n "${WHEELS:-}" ]; then
    "$python" -m pip install --quiet --no-index --no-deps "$WHEELS"/*.whl || missing+=("usable wheels in $WHEELS")
fi
modules=$("$python" -c "
from importlib.util import find_spec
names = 'torch numpy scipy pandas sklearn networkx chardet threadpoolctl safetensors'
names += ' filelock psutil pooch tqdm setuptools pytest pytest_benchmark hypothesis'
print(*(name for name in names.split() if not find_spec(name)))") || missing+=("$python")
[ -n "$modules" ] && missing+=("the modules $modules")
tools=(g++ timeout)
[ "$device" = cuda ] && tools+=(nvidia-smi nvcc)
[ "$device" = cuda ] && [[ $steps == *check* ]] && tools+=(compute-sanitizer)
for tool in "${tools[@]}"; do command -v "$tool" >/dev/null || missing+=("$tool"); done
if [ ${#missing[@]} -gt 0 ]; then
    printf 'Missing: %s\n' "${missing[@]}" >&2
    exit 2
fi

step() {
    local name=$1 left=$((deadline - SECONDS))
    [[ $steps == *" $name "* ]] || return 0
    shift
    echo "== $name, with $left s left"
    [ $left -gt 0 ] && timeout $left "$@" >"$out/$name.log" 2>&1 || failed+=("$name")
    tail -n 15 "$out/$name.log" 2>/dev/null
}

# The two libraries at once.
build() {
    set -e
    one() { SGRL_BUILD_ONLY=$1 "$python" setup.py --quiet build_ext --inplace --build-temp "build/$1"; }
    "$python" setup.py --quiet egg_info
    one cpu &
    [ "$device" = cpu ] || one cuda
    wait $!
    "$python" -c "from sgrl_dgl import ops; assert ops.backend_name('$device') != 'torch'"
}

commands() {
    set -ex
    local train=("$python" -m sgrl_dgl.train --device "$device" --hidden-dim 64 --epochs 5 --no-eval)
    folder=$(mktemp -d)
    trap 'rm -r "$folder"' EXIT
    "${train[@]}" --recipe paper --precision bfloat16 --batch-size 512 --out "$folder/paper"
    "${train[@]}" --out "$folder/fast"
    "${train[@]}" --out "$folder/fast" --resume
    "$python" -m sgrl_dgl.embed --device "$device" --model "$folder/fast" --dataset demo --out "$folder/new"
}
export -f build commands

if [ "$device" = cuda ]; then
    chosen='(cuda or gpu) and not emulated' graphs=()
    sanitizer=(compute-sanitizer --error-exitcode 1 --kernel-name kns=sgrl --tool)
else
    chosen='generic and (blocks or five_epochs)' graphs=(photo) sanitizer=(env -u)
fi
tests=("$python" -m pytest -q)

step build env SGRL_REQUIRE_NATIVE=1 bash -c build
if [ ${#failed[@]} -eq 0 ]; then
    step kernels "$python" -m benchmarks.kernel_times "$device" "${graphs[@]}"
    step commands bash -c commands
    step tests "${tests[@]}" tests/ops tests/training/test_{gpu,against_authors}.py -k "$chosen"
    for tool in memcheck racecheck; do
        step $tool env PYTORCH_NO_CUDA_MEMORY_CACHING=1 "${sanitizer[@]}" $tool "${tests[@]}" tests/ops \
            -k "$chosen and ((hubs and 65) or blocks or grid or the_layers)"
    done
    step epoch "$python" -m benchmarks.worker epoch "${graphs[0]:-physics}" "$device"
fi
[ ${#failed[@]} -eq 0 ] && echo "All steps passed." && exit 0
echo "Failed: ${failed[*]}. The logs are in $out." >&2
exit 1
