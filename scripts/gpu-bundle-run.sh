#!/usr/bin/env bash
# Runs the GPU tests and a fit of Adult on the best adapter, times whole jobs there and on the CPU,
# and times single evaluations. PyTorch and JAX are timed on the same card where $PYTHON (default
# python3) has them. Arguments pick parts: jobs, tests, fit, bench.
# Every step runs, and the exit status is 1 if any failed. A software adapter is a failure too,
# unless --accept-software is given.
set -uo pipefail
cd "$(dirname "$0")" || exit
python=${PYTHON:-python3}
export NODEVICE_SELECT=1

parts=() failed=() accepts_software=
for argument; do
  case $argument in
    --accept-software) accepts_software=1 ;;
    jobs | tests | fit | bench) parts+=("$argument") ;;
    *) echo "usage: run.sh [--accept-software] [jobs] [tests] [fit] [bench]" >&2 && exit 2 ;;
  esac
done
[ ${#parts[@]} -gt 0 ] || parts=(jobs tests fit bench)

finds() { ./fairmetric devices --json 2>/dev/null | grep "$1" >/dev/null; }
has_card() { finds '"software": false'; }

# Exports the variables if there is then a card, or at least an adapter where there was none.
try_with() {
  if (export "${@?}" && has_card) || { ! finds '"api"' && (export "${@?}" && finds '"api"'); }; then
    echo "Using $*"
    export "${@?}"
  fi
}

libraries=LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$PWD/lib
has_card || try_with "$libraries"
# A container may hold NVIDIA's driver where the loader does not look.
for share in /usr/local/nvidia/share /usr/share /etc; do
  driver=$share/vulkan/icd.d/nvidia_icd.json
  vendor=$share/glvnd/egl_vendor.d/10_nvidia.json
  if [ -f $driver ] && ! has_card; then
    variables=("$libraries" "VK_DRIVER_FILES=$driver")
    [ ! -f $vendor ] || variables+=("__EGL_VENDOR_LIBRARY_FILENAMES=$vendor")
    try_with "${variables[@]}"
  fi
done
./fairmetric devices

scale=100
if ! has_card; then
  if [ -z "$accepts_software" ] || ! finds '"api"'; then
    echo "FAILED: no hardware GPU was found; --accept-software runs on a software adapter" >&2
    exit 1
  fi
  # A software adapter only shows that everything runs, so it gets a hundredth of the sizes.
  scale=1
fi

step() {
  printf '\n== %s\n' "$*"
  "$@" || failed+=("$*")
}

peers() {
  for library in torch jax; do
    if [ $scale = 1 ] || ! "$python" -c "import $library" 2>/dev/null; then
      echo "$library: not timed, since it or a hardware GPU is missing"
    else
      step "$python" "$1" $library "${@:2}" --gpu
    fi
  done
}

# Our arguments, then the peers', whose categories are one-hot.
# shellcheck disable=SC2086
compare() {
  step ./fairmetric bench $1 --device gpu
  peers step.py $2
}

# On the CPU, and then on the best adapter.
job() { step ./fairmetric bench jobs "$@" --adapter 0; }

many=$((100000 * scale)) some=$((10000 * scale))
for part in "${parts[@]}"; do
  case $part in
    jobs)
      rows=$many items=770 features=384 queries=10000
      # A fit is hundreds of evaluations, so a software adapter gets still less.
      [ $scale != 1 ] || rows=2000 items=100 features=16 queries=100
      job fit --rows $rows
      job weighted --rows $rows
      job release --rows $((rows / 10))
      job metric --rows $items --features $features
      job neighbours --rows $some --features $features --queries $queries
      job retrieval --rows $some --features $features --queries $queries
      peers search.py $some $features $queries
      ;;
    tests) step env -u FAIRMETRIC_SKIP_GPU_TESTS ./tests gpu ;;
    fit)
      step ./fairmetric fit lfr adult-train.csv.gz --sensitive sex --target income --ignore fnlwgt \
        --test adult-test.csv.gz --device gpu --quiet -o /dev/null
      ;;
    bench)
      compare "lfr --rows $many --prototypes 16" "lfr $many 105 16"
      compare "lfr --rows $some --numeric 64 --prototypes 64" "lfr $some 64 64"
      compare "metric --triplets $many" "metric $many 10000 64 0"
      compare "metric --triplets $many --rank 16" "metric $many 10000 64 16"
      ;;
  esac
done

for command in "${failed[@]}"; do echo "FAILED: $command" >&2; done
[ ${#failed[@]} = 0 ]
