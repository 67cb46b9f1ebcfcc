#!/usr/bin/env bash
# fuzz_parsers.sh [SECONDS [PARSER...]]: libFuzzer on our own parsers, under ASan and UBSan, after `test.sh test`.
# Without SECONDS it makes a short run with a fixed seed. With them the operators' code is instrumented too, and the
# corpus in build/parsers grows from run to run. An input that fails is saved there.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
out=build/parsers
seconds=${1:-}
parsers=("${@:2}")
[ ${#parsers[@]} -gt 0 ] || parsers=(case_line safetensors tolerances code_object)

# Only these are compiled. They come first in the link, and the release build's libraries give the rest.
sources=(fuzz/parsers/targets.cpp verify/cases/case{,_file}.cpp verify/io/{files,safetensors}.cpp verify/judge/tolerances.cpp
  reference/{contract,text}.cpp sim/loader/{bundle,code_object,metadata,source_lines}.cpp)
[ -z "$seconds" ] || sources+=(reference/{condition,index_table,tensor}.cpp reference/operators/*.cpp
  reference/mla/{batch,work_list}.cpp)
compiler=(clang++-22 -std=c++20 -gline-tables-only -w -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
  -D_GLIBCXX_ASSERTIONS -DFMT_SHARED -DTOML_HEADER_ONLY=0 -DTOML_SHARED_LIB=1 -I. -Ikernels/include -Ibuild/verify/generated)

mkdir -p $out
{
  echo "rule compile"
  echo "  command = ${compiler[*]} -MD -MF \$out.d -c \$in -o \$out"
  echo "  depfile = \$out.d"
  echo "rule link"
  echo "  command = ${compiler[*]} -fuse-ld=lld -Wl,--allow-multiple-definition \$in -lfmt -ltomlplusplus -ldw -lelf -lzstd -lz -l:libgomp.so.1 -o \$out"
  for source in "${sources[@]}"; do echo "build $out/$source.o: compile $source"; done
  echo "builddir = $out"
  echo "build $out/fuzzer: link $(printf "$out/%s.o " "${sources[@]}")" build/{verify,reference{,/formats}}/lib*.a
} >$out/build.ninja
ninja -f $out/build.ninja -j "$(nproc)" --quiet

# seed_PARSER FOLDER writes the inputs that it starts from.
seed_case_line() { split -l 1 fuzz/parsers/lines.txt "$1/"; }
seed_safetensors() {
  local line number=0
  while read -r line; do
    build/ulpgate reference "$line" -o $out/case >/dev/null
    tail -c +9 $out/case >"$1/$((++number))"
  done <fuzz/parsers/lines.txt
}
seed_tolerances() {
  printf '%s\n' 'version = 1' '[defaults]' 'gemm = "a"' '[profiles.a]' 'extends = "b"' 'second_unit = "f32"' \
    '[profiles.b] # why' 'description = "x"' 'splits = 3' 'product_error_u = 8.5' 'reduction = "bf16_atomic"' >"$1/a"
}
seed_code_object() { cp build/tests/sim_{bundled,compressed,gfx942}.co "$1"; }

for parser in "${parsers[@]}"; do
  mkdir -p "$out/seeds/$parser" "$out/corpus/$parser"
  "seed_$parser" "$out/seeds/$parser"
  if [ -n "$seconds" ]; then
    flags=(-max_total_time="$seconds" "$out/corpus/$parser" "$out/seeds/$parser")
  else
    flags=(-seed=1 -runs=1000 -seed_inputs="$(find "$out/seeds/$parser" -type f | sort | paste -sd ,)")
  fi
  if ! PARSER=$parser $out/fuzzer -timeout=60 -malloc_limit_mb=512 -artifact_prefix="$out/$parser-" "${flags[@]}" 2>$out/log; then
    grep -vE "^#[0-9]|NEW_FUNC" $out/log >&2
    exit 1
  fi
  echo "$parser: $(grep DONE $out/log)"
done
