#!/usr/bin/env bash
# Runs the GPU tests, a whole fit and the benchmark on the best adapter, and times PyTorch and JAX on
# the same card where $PYTHON (default python3) has them. Arguments pick parts: tests, fit, bench.
set -euo pipefail
cd "$(dirname "$0")"
parts=" ${*:-tests fit bench} "
python=${PYTHON:-python3}
export NODEVICE_SELECT=1

has_adapter() { ./fairmetric devices --json | grep '"api"' >/dev/null; }
has_adapter || export LD_LIBRARY_PATH=$PWD/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
./fairmetric devices

# A software adapter only shows that everything runs, so it gets a hundredth of the sizes.
scale=100
./fairmetric devices --json | grep '"software": false' >/dev/null || scale=1

if [[ $parts == *" tests "* ]]; then
  env -u FAIRMETRIC_SKIP_GPU_TESTS ./tests gpu
fi

if [[ $parts == *" fit "* ]]; then
  ./fairmetric fit lfr adult-train.csv.gz --sensitive sex --target income --ignore fnlwgt \
    --test adult-test.csv.gz --device gpu --quiet -o /dev/null
fi

# Our arguments, then the peers', whose categories are one-hot.
compare() {
  # shellcheck disable=SC2086
  ./fairmetric bench $1 --device gpu
  for library in torch jax; do
    if [ $scale = 1 ] || ! "$python" -c "import $library" 2>/dev/null; then
      echo "$library: not timed, since it or a hardware GPU is missing"
    else
      # shellcheck disable=SC2086
      echo "$library: $("$python" step.py $library $2 --gpu 2>&1 | tail -n 1)"
    fi
  done
}

if [[ $parts == *" bench "* ]]; then
  many=$((100000 * scale)) some=$((10000 * scale))
  compare "lfr --rows $many --prototypes 16" "lfr $many 105 16"
  compare "lfr --rows $some --numeric 64 --prototypes 64" "lfr $some 64 64"
  compare "metric --triplets $many" "metric $many 10000 64 0"
  compare "metric --triplets $many --rank 16" "metric $many 10000 64 16"
fi
