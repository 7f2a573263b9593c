#!/usr/bin/env bash
# Builds, tests, sanitises and measures the CUDA kernels, without a network:
#
#     benchmarks/on_gpu.sh [OUTPUT_FOLDER]
#
# PYTHON        a Python with a CUDA torch (default: python3)
# WHEELS        a folder of wheels for the dependencies that it lacks; they go to a temporary folder
# STEPS         some of: build commands tests memcheck racecheck kernels benchmarks
# DEVICE        cuda, or cpu to rehearse without a GPU
# MINUTES       for all steps together (default: 8)
# STEP_SECONDS  for any one step (default: 200)
set -uo pipefail
cd "$(dirname "$0")/.."
export python=${PYTHON:-python3} device=${DEVICE:-cuda} PYTHONUNBUFFERED=1
out=${1:-runs/gpu}
steps=" ${STEPS:-build commands tests memcheck racecheck kernels benchmarks} "
deadline=$((SECONDS + 60 * ${MINUTES:-8}))
step_seconds=${STEP_SECONDS:-200}
export scratch
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
mkdir -p "$out"

missing=()
if [ -n "${WHEELS:-}" ]; then
    "$python" -m pip install --quiet --no-index --no-deps --no-compile --target "$scratch/site" \
        "$WHEELS"/*.whl || missing+=("usable wheels in $WHEELS")
    export PYTHONPATH="$scratch/site${PYTHONPATH:+:$PYTHONPATH}"
fi
packages=$("$python" benchmarks/missing_packages.py) || missing+=("$python")
[ -n "$packages" ] && missing+=("the packages $packages")
tools=(g++ timeout)
[ "$device" = cuda ] && tools+=(nvidia-smi nvcc)
[ "$device" = cuda ] && [[ $steps == *check* ]] && tools+=(compute-sanitizer)
for tool in "${tools[@]}"; do command -v "$tool" >/dev/null || missing+=("$tool"); done
if [ ${#missing[@]} -gt 0 ]; then
    printf 'Missing: %s\n' "${missing[@]}" >&2
    exit 2
fi

# step NAME COMMAND... runs a command within its time, and notes its name if it fails.
step() {
    local name=$1 start=$SECONDS limit=$((deadline - SECONDS))
    [[ $steps == *" $name "* ]] || return 0
    shift
    [ $limit -gt "$step_seconds" ] && limit=$step_seconds
    [ $limit -gt 0 ] && timeout $limit "$@" >"$out/$name.log" 2>&1 || echo "$name" >>"$scratch/failed"
    printf '== %s, %d s\n%s\n' "$name" $((SECONDS - start)) "$(tail -n 8 "$out/$name.log" 2>&1)"
}

# Builds the two libraries at once.
build() {
    set -e
    one() { SGRL_BUILD_ONLY=$1 "$python" setup.py --quiet build_ext --inplace --build-temp "build/$1"; }
    "$python" setup.py --quiet egg_info
    one cpu &
    [ "$device" = cpu ] || one cuda
    wait $!
    "$python" -c "from sgrl_dgl import ops; assert ops.backend_name('$device') != 'torch'"
}

# At width 256 the fast recipe has all its views.
commands() {
    set -ex
    local train=("$python" -m sgrl_dgl.train --device "$device" --hidden-dim 256 --epochs 5 --no-eval)
    "${train[@]}" --recipe paper --precision bfloat16 --batch-size 512 --out "$scratch/paper"
    "${train[@]}" --out "$scratch/fast"
    "${train[@]}" --out "$scratch/fast" --resume
    "$python" -m sgrl_dgl.embed --device "$device" --model "$scratch/fast" --dataset demo --out "$scratch/new"
}
export -f build commands

pytest=("$python" -m pytest -q -p no:cacheprovider -m 'not slow')
if [ "$device" = cuda ]; then
    chosen='cuda or gpu'
    graphs=()
    benchmarks=(--record "$out/gpu.json" benchmarks/test_{tcm_scatter,whole_process}.py)
    sanitizer=(compute-sanitizer --error-exitcode 1 --kernel-name kns=sgrl --launch-timeout 0
        --report-api-errors no --tool)
else
    chosen='generic and (blocks or five_epochs)'
    graphs=(photo)
    benchmarks=(benchmarks/test_tcm_scatter.py -k a_small_call)
    sanitizer=(env -u)
fi

step build env SGRL_REQUIRE_NATIVE=1 bash -c build
if [ ! -e "$scratch/failed" ]; then
    # The checks run at once. The measurements then have the machine to themselves.
    (
        export OMP_NUM_THREADS=2 OMP_WAIT_POLICY=PASSIVE
        step commands bash -c commands &
        step tests "${pytest[@]}" tests/ops tests/training/test_{gpu,against_authors}.py -k "$chosen" &
        for tool in memcheck racecheck; do
            step $tool env PYTORCH_NO_CUDA_MEMORY_CACHING=1 "${sanitizer[@]}" $tool "${pytest[@]}" \
                tests/ops -k "($chosen) and ((hubs and 65) or blocks or grid or the_layers)" &
        done
        wait
    )
    step kernels "$python" -m benchmarks.kernel_times "$device" "${graphs[@]}"
    step benchmarks "${pytest[@]}" --benchmark-only --device "$device" "${benchmarks[@]}"
fi
[ ! -e "$scratch/failed" ] && echo "All steps passed." && exit 0
echo "Failed: $(xargs <"$scratch/failed"). The logs are in $out." >&2
exit 1
