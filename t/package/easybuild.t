#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# EasyBuild builds the recipes, and then a program that asks for NCCL. The modules of the toolchain
# and of the dependencies are stand-ins that lead to this system's.
# shellcheck source=t/package/common.sh
. "$TUTTI_SRCDIR/t/package/common.sh"
is_full || skip_all "it takes minutes, so it runs at TUTTI_TEST_LEVEL=full"
needs eb cuobjdump
[ -n "$TUTTI_TEST_CUDA_HOME" ] || skip_all "this build has no CUDA"
export LMOD_CMD=${LMOD_CMD:-/usr/share/lmod/lmod/libexec/lmod}
[ -x "$LMOD_CMD" ] || skip_all "Lmod is not installed"

recipes=$TUTTI_SRCDIR/packaging/easybuild
recipe=$(echo "$recipes"/Tutti-*.eb)
suffix=${recipe##*/Tutti-"$version"} suffix=${suffix%.eb}
toolchain=${suffix%-CUDA*}
export MODULEPATH=$scratch/system
unset CUDA_HOME NVCC_GENCODE
cd "$scratch" || exit

# stand_in NAME VERSION SUFFIX ROOT
stand_in() {
    mkdir -p "system/$1"
    printf 'setenv("EBROOT%s", "%s")\nsetenv("EBVERSION%s", "%s")\n' "${1^^}" "$4" "${1^^}" "$2" \
        >"system/$1/$2$3.lua"
}

# easybuild PREFIX ARGUMENT...
easybuild() {
    eb --prefix="$scratch/$1" --sourcepath="$scratch:$TUTTI_SRCDIR/docs" --robot="$recipes" \
        --robot-paths="$recipes" --tmpdir="$scratch/tmp" --ignore-checksums \
        --allow-use-as-root-and-accept-consequences "${@:2}"
}

# loaded PREFIX MODULE COMMAND...
loaded() {
    eval "$(MODULEPATH=$scratch/$1/modules/all:$MODULEPATH "$LMOD_CMD" bash load "$2")" && "${@:3}"
}

stand_in GCCcore "${toolchain##*-}" '' /usr
stand_in CUDA "${suffix##*-}" '' "$TUTTI_TEST_CUDA_HOME"
while read -r name number; do
    stand_in "$name" "$number" "$toolchain" /usr
done < <(sed -n "s/^    ('\(.*\)', '\([0-9.]*\)'),$/\1 \2/p" "$recipe")

cat >user.eb <<END
easyblock = 'CmdCp'
name = 'user'
version = '1'
homepage = '(none)'
description = 'A program that needs NCCL'
toolchain = {'name': 'GCCcore', 'version': '${toolchain##*-}'}
sources = [{'filename': 'example.c', 'extract_cmd': 'cp %s .'}]
dependencies = [('NCCL', '$level', '${suffix#"$toolchain"}')]
cmds_map = [('.*', '\$CC -I\$EBROOTNCCL/include example.c -L\$EBROOTNCCL/lib -lnccl -o example')]
files_to_copy = [(['example'], 'bin')]
sanity_check_paths = {'files': ['bin/example'], 'dirs': []}
END

root=software/Tutti/$version$suffix
check "make dist" make_dist
check "eb builds a program that needs NCCL, and Tutti for it" \
    easybuild set --cuda-compute-capabilities=9.0,8.0 user.eb
check "for the capabilities asked for" \
    same "$(gpu_code "set/$root/lib/libnccl.so")" "sm_80 sm_90 compute_90"
check "the program runs on Tutti" adds loaded set "user/1$toolchain" example
for module in "Tutti/$version" "NCCL/$level"; do
    check "$module has NCCL's variables" \
        same "$(loaded set "$module$suffix" printenv EBROOTNCCL NCCL_HOME EBVERSIONNCCL | xargs)" \
        "$scratch/set/$root $scratch/set/$root $level"
done

all=$("$TUTTI_TEST_CUDA_HOME/bin/nvcc" --list-gpu-code | grep -Ex 'sm_([7-9].|1..)' | sort -uV | xargs)
check "eb builds Tutti with no capabilities" easybuild unset "$recipe"
check "for every GPU" same "$(gpu_code "unset/$root/lib/libnccl.so")" "$all compute_90"
done_testing
