#!/usr/bin/env bash
# Builds target/gpu-bundle.tar.gz: the GPU tests and the benchmark, for a Linux machine that has a
# GPU but no toolchain and no network. There: tar xzf gpu-bundle.tar.gz && gpu-bundle/run.sh
set -euo pipefail
cd "$(dirname "$0")/.."
bundle=target/gpu-bundle

cargo build --release --locked
tests=$(cargo test --release --locked --lib --no-run --message-format json |
  sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')

rm -rf $bundle
mkdir -p $bundle/lib
install -s target/release/fairmetric $bundle/fairmetric
install -s "$tests" $bundle/tests
install scripts/gpu-bundle-run.sh $bundle/run.sh
cp benches/peers/step.py datasets/adult-*.csv.gz datasets/README.md LICENSE-* $bundle/
# Compute machines often have the card's driver without the Vulkan loader.
loader=$(PATH=$PATH:/sbin ldconfig -p | awk '/libvulkan\.so\.1 / && !found++ { print $NF }')
[ -z "$loader" ] || cp -L "$loader" $bundle/lib/

tar -czf $bundle.tar.gz -C target gpu-bundle
echo "Wrote $bundle.tar.gz"
