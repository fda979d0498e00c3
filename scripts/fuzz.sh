#!/usr/bin/env bash
# Fuzzes the table reader, the triplet reader and the model loader, each for this many seconds
# (default 600). It needs `cargo install cargo-fuzz`.
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:-600}
shift || true
fixtures=tests/fixtures

mkdir -p fuzz/corpus/{table,triplets,model}
cp $fixtures/tables/* $fixtures/cases/*.{csv,arff} $fixtures/models/v1/rows.csv fuzz/corpus/table/
cp $fixtures/exports/*.{parquet,npy,gz} fuzz/corpus/table/
for file in $fixtures/exports/*.{csv,tsv,vec}; do
  for target in table triplets; do { head -n 40 "$file" && tail -n 5 "$file"; } >"fuzz/corpus/$target/${file##*/}"; done
done
gzip -c $fixtures/models/v1/rows.csv >fuzz/corpus/table/rows.csv.gz
cp $fixtures/tables/triplets.* $fixtures/models/v1/triplets.csv fuzz/corpus/triplets/
printf 'head;winner;loser\n0;1;2\n3;2;1\n' >fuzz/corpus/triplets/numbers.csv
for version in v1 v2; do
  for model in $fixtures/models/$version/*.json; do cp "$model" "fuzz/corpus/model/$version-${model##*/}"; done
done

# The readers have no unsafe code, so a sanitizer would only slow it down.
for target in ${*:-table triplets model}; do
  RAYON_NUM_THREADS=1 cargo fuzz run --sanitizer none --debug-assertions --codegen-units 16 \
    "$target" -- -max_total_time="$seconds" -max_len=12000 -timeout=20
done
