# SPDX-License-Identifier: BSD-3-Clause
# Chooses the GPU architectures that the kernels are compiled for.

# TUTTI_GENCODE
# Follows TUTTI_NVCC. Leaves nvcc's flags in NVCC_GENCODE, and a short form in tutti_gpu_code.
AC_DEFUN([TUTTI_GENCODE], [
AC_ARG_WITH([gencode],
            [AS_HELP_STRING([--with-gencode=LIST],
                            [GPU architectures, as in 80,90 or "8.0 9.0+PTX" or sm_90a, or nvcc's
                             own flags (default: all from sm_70 up, and PTX for later ones)])],
            [test -n "$withval" || AC_MSG_ERROR([--with-gencode needs a list, such as 80,90])
             NVCC_GENCODE=$withval])
AC_ARG_VAR([NVCC_GENCODE], [the same as --with-gencode])

# Prints what the toolkit can compile for, of those with the memory model that the kernels use.
tutti_gencode_known ()
{
    $NVCC --list-gpu-code | $SED -n 's/^sm_\([[0-9]]*\)$/\1/p' | sort -nu |
        $AWK '$[1] >= 70 { printf "%s%s", gap, $[1]; gap = " " }'
}

# Adds one word of a list to tutti_flags and tutti_gpu_code.
tutti_gencode_add ()
{
    AS_ECHO(["$[1]"]) |
        grep -Eqx '(sm_|compute_)?[[0-9]]{1,2}\.?[[0-9]][[af]]?(\+(PTX|ptx))?' ||
        AC_MSG_ERROR(['$[1]' is not a GPU architecture; write 90, 9.0, sm_90a or compute_90])
    tutti_arch=$(AS_ECHO(["$[1]"]) | $SED 's/.*_//; s/+.*//; s/\.//')
    AS_CASE([$[1]],
            [compute_*], [tutti_codes=compute_$tutti_arch],
            [*+*], [tutti_codes="sm_$tutti_arch compute_$tutti_arch"],
            [tutti_codes=sm_$tutti_arch])
    for tutti_code in $tutti_codes; do
        AS_CASE([" $tutti_gpu_code "], [*" $tutti_code "*], [continue])
        # The kernels use nothing that came after 90, or between 80 and 90. Making PTX is slow,
        # and nvcc does that once for each level.
        AS_CASE([$tutti_code], [sm_8[[0-9]]], [tutti_level=80],
                [sm_1[[0-9]][[0-9]]], [tutti_level=90], [tutti_level=$tutti_arch])
        tutti_flags="${tutti_flags:+$tutti_flags }-gencode=arch=compute_$tutti_level,code=$tutti_code"
        tutti_gpu_code="${tutti_gpu_code:+$tutti_gpu_code }$tutti_code"
    done
}

tutti_gpu_code= tutti_flags=
AS_IF([test -z "$CUDA_VERSION"], [
    AS_IF([test "${with_gencode+set}" = set && test "$with_cuda" != no],
          [AC_MSG_ERROR([--with-gencode needs a CUDA toolkit: name its folder with --with-cuda=DIR])])
    NVCC_GENCODE=
], [
    AC_MSG_CHECKING([for GPU architectures])
    tutti_known=$(tutti_gencode_known)
    tutti_choices="CUDA $CUDA_VERSION offers: $tutti_known"
    # Later GPUs take the PTX that the newest machine code is made from.
    : "${NVCC_GENCODE:=$tutti_known compute_90}"
    AS_CASE([$(AS_ECHO(["$NVCC_GENCODE"]) | tr -d ' \t\n')],
            [-*], [tutti_flags=$(AS_ECHO_N(["$NVCC_GENCODE"]) | tr '\n' ' ')
                   tutti_gpu_code=$tutti_flags],
            [set -f
             for tutti_word in $(AS_ECHO(["$NVCC_GENCODE"]) | tr ',;' '  '); do
                 tutti_gencode_add "$tutti_word"
             done
             set +f])
    AS_CASE([$tutti_flags], [*sm_*|*compute_*|*native*], [],
            [AC_MSG_ERROR(['$NVCC_GENCODE' names no GPU architecture. $tutti_choices])])
    NVCC_GENCODE=$tutti_flags

    for tutti_arch in $(AS_ECHO(["$NVCC_GENCODE"]) | grep -Eo '(sm|compute)_[[0-9]]+'); do
        test "${tutti_arch@%:@*_}" -ge 70 ||
            AC_MSG_ERROR([$tutti_arch is too old: Tutti needs sm_70 or later. $tutti_choices])
    done
    tutti_nvcc_try --dryrun "$NVCC_GENCODE" || AC_MSG_ERROR([nvcc rejects $tutti_gpu_code:
$tutti_said
$tutti_choices])
    AC_MSG_RESULT([$tutti_gpu_code])
])
])
