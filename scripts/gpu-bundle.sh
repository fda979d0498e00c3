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
cp benches/peers/{step,search}.py datasets/adult-*.csv.gz datasets/README.md LICENSE-* $bundle/

# A compute server often has the card's driver without the Vulkan loader, or the GL and X libraries
# that NVIDIA's Vulkan driver links to.
installed=$(PATH=$PATH:/sbin ldconfig -p)
for name in libvulkan.so.1 libEGL.so.1 libGLdispatch.so.0 libOpenGL.so.0 libGL.so.1 libGLX.so.0 \
  libGLESv2.so.2 libXext.so.6; do
  library=$(awk -v name=$name '$1 == name && /64/ && !found++ { print $NF }' <<<"$installed")
  if [ -z "$library" ]; then
    echo "$name is missing. On Debian and Ubuntu: apt install libvulkan1 libegl1 libglvnd0" \
      "libopengl0 libgl1 libglx0 libgles2 libxext6" >&2
    exit 1
  fi
  # With what it needs in turn, except the C library, which must be the machine's own.
  needed=$(ldd "$library" | awk '$3 ~ /^\// && $1 !~ /^lib(c|m|dl|rt|pthread)\.so/ { print $3 }')
  # shellcheck disable=SC2086
  cp -L "$library" $needed $bundle/lib/
done

tar -czf $bundle.tar.gz -C target gpu-bundle
echo "Wrote $bundle.tar.gz"
