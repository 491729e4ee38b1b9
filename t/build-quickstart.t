#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# quickstart's decisions, in a mock project on a mock machine: nothing is installed or compiled.
# shellcheck source=t/build-common.sh
. "$TUTTI_SRCDIR/t/build-common.sh"
unset CUDA_HOME TUTTI_DEVICE

tools=$scratch/tools
calls=$scratch/calls
mkdir "$tools" "$scratch/project"
cd "$scratch/project" || exit
cp "$TUTTI_SRCDIR/quickstart" .
for tool in bash cat chmod cmp dirname env find grep make mkdir nproc readlink rm sed sort tail; do
    ln -s "$(command -v "$tool")" "$tools"
done

# mock FILE [SCRIPT]: a program that records its call.
mock() {
    mkdir -p "$(dirname "$1")"
    printf '#!/bin/sh\necho "%s $*" >>"%s"\n%s\n' "${1##*/}" "$calls" "${2-}" >"$1"
    chmod +x "$1"
}

quickstart() {
    : >"$calls"
    PATH=$tools ./quickstart "$@"
}

# calls LINE OPTION...: quickstart succeeds, and makes a call that matches.
calls() {
    quickstart "${@:2}" && { grep -x -- "$1" "$calls" || ! cat "$calls"; }
}

for tool in gcc g++ gcc-16 g++-16 autoconf automake libtoolize pkg-config; do
    mock "$tools/$tool"
done
mock "$tools/id" 'echo 1000'
mock "$tools/sudo" 'exec "$@"'
mock build/src/cmd/tutti
mock configure "printf 'all clean:\nprint-CUDA_VERSION:\n\t@echo %s\n' \"\$CUDA_HOME\" >Makefile"
: >Makefile.in

export TUTTI_DEVICE=host
check "it runs the benchmark" calls "tutti bench all_reduce"
check "a new option reaches configure" calls "configure --with-gencode=80 90" "--with-gencode=80 90"
check "a second run" quickstart "--with-gencode=80 90"
check "does not configure again" same "$(grep ^configure "$calls")" ""
check "an unknown word is refused" refuses "'chekc' is neither" quickstart chekc

rm "$tools/g++"
check "with no package manager, it names what to install" refuses "again: g++" quickstart
mock "$tools/dnf"
check "also if installing does not help" refuses "again: gcc-c++" quickstart
mock "$tools/dnf" "echo >$tools/g++ && chmod +x $tools/g++"
check "dnf installs only what is missing, under sudo" calls "sudo dnf install .*=0 gcc-c++"
rm "$tools/g++"
mv "$tools/dnf" "$scratch/install"
mock "$tools/apt-cache" "echo 'Candidate: 12'"
mock "$tools/apt-get" "$scratch/install"
check "so does apt" calls "sudo .* apt-get install .*recommends g++"

rm "$tools/gcc-16"
mock "$tools/gcc" 'echo 15.2.0'
check "GCC 16 goes beside an older one" calls "apt-get install .*recommends gcc-16"
mock "$tools/gcc" 'echo 16.2.0'
check "a new compiler configures afresh" calls "configure "
check "and GCC 16 as gcc will do" same "$(grep apt-get "$calls")" ""

mv configure "$scratch/configure"
mock configure "[ -e $tools/g++-12 ] || ! echo 'nvcc cannot compile a kernel' && $scratch/configure"
check "nvcc's refusal is shown" refuses "nvcc cannot compile" quickstart A=1
mock "$tools/apt-get" ": >$tools/g++-12"
check "unless an older compiler mends it" calls "apt-get install .*recommends g++-12" A=1

unset TUTTI_DEVICE
mock "$tools/nvidia-smi" "echo 'GPU 0: mock | CUDA Version: 12.4 |'"
check "a GPU without a toolkit stops it" refuses "--with-cuda=DIR" quickstart
check "unless CUDA is declined" calls "tutti bench all_reduce" --without-cuda
mock "$tools/nvidia-smi" "echo 'GPU 0: mock | CUDA Version: 13.0 |'"
mock "$tools/python3"
mock build/cuda/bin/pip "mkdir -p build/cuda/lib/python3.11/site-packages/nvidia/cu13"
check "a CUDA 13 driver gets a toolkit" calls "pip install cuda-toolkit.*"
check "which the build uses" \
    grep -F "$PWD/build/cuda/lib/python3.11/site-packages/nvidia/cu13" build/Makefile
check "a later run" quickstart
check "neither fetches nor configures" same "$(grep -E '^(pip|configure)' "$calls")" ""

mock build/src/cmd/tutti "echo wrong result; exit 1"
check "a failed benchmark fails it" refuses "wrong result" quickstart
done_testing
