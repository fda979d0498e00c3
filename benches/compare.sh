#!/usr/bin/env bash
# Installs the peers under target/peers and prints the comparison. Arguments go to compare.py.
set -euo pipefail
cd "$(dirname "$0")/.."
peers=target/peers

[ -x $peers/venv/bin/python ] || python3 -m venv $peers/venv
# metric-learn 0.7.0 does not run on later versions of scikit-learn.
$peers/venv/bin/python -m pip install --quiet jax cvxpy clarabel aif360 fairlearn pandas \
  lightgbm oxonfair faiss-cpu \
  metric-learn==0.7.0 'scikit-learn==1.5.*'

# conda-forge has a build of PyTorch without the CUDA libraries, which is far smaller.
if [ -x $peers/torch/bin/python ] || command -v micromamba >/dev/null; then
  torch=$peers/torch/bin/python
  [ -x $torch ] || micromamba create --quiet --yes --prefix "$PWD/$peers/torch" -c conda-forge pytorch-cpu numpy
else
  torch=$peers/venv/bin/python
  $torch -m pip install --quiet torch
fi

cargo build --release --quiet
exec $peers/venv/bin/python benches/compare.py --torch $torch "$@"
