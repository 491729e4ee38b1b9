# SPDX-License-Identifier: BSD-3-Clause
# Chooses the CUDA toolkit. Only nvcc and the headers are used: nothing links CUDA's libraries.

# TUTTI_CUDA
# Gives CUDA_HOME, CUDA_VERSION (empty without CUDA), CUDA_CPPFLAGS, NVCC and HAVE_CUDA.
AC_DEFUN([TUTTI_CUDA], [
AC_ARG_WITH([cuda],
            [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@],
                            [insist on CUDA, from the toolkit in DIR (default: use one if found)])
AS_HELP_STRING([--without-cuda], [build for host ranks only])],
            [], [with_cuda=auto])
AC_ARG_WITH([cuda-version],
            [AS_HELP_STRING([--with-cuda-version=X.Y], [pick the toolkit of this version])])
AC_ARG_VAR([CUDA_HOME], [the CUDA toolkit's folder, unless --with-cuda names one])
AC_ARG_VAR([NVCCFLAGS], [further flags for nvcc, such as -ccbin=g++-12])

# Prints the version of the toolkit in a folder, and sets tutti_include. Fails if there is none.
# conda keeps the headers under targets/ alone.
tutti_toolkit_version ()
{
    for tutti_include in "$[1]/include" "$[1]"/targets/*/include; do
        test -f "$tutti_include/cuda.h" || continue
        "$[1]/bin/nvcc" --version 2>&AS_MESSAGE_LOG_FD |
            $SED -n 's/.*release \([[0-9]]*\.[[0-9]]*\).*/\1/p' | grep .
        return
    done
    return 1
}

# Prints the folders that may hold a toolkit, best first.
tutti_toolkit_candidates ()
{
    AS_CASE([$with_cuda], [yes|auto], [], [AS_ECHO(["$with_cuda"]); return])
    if test -n "$CUDA_HOME"; then
        AS_ECHO(["$CUDA_HOME"])
        test -n "$with_cuda_version" || return
    fi
    AS_ECHO(["$PATH"]) | tr : '\n' | while read -r tutti_bin; do
        tutti_nvcc=$(readlink -e "$tutti_bin/nvcc") && AS_ECHO(["${tutti_nvcc%/*/*}"])
    done
    AS_ECHO([/usr/local/cuda])
    printf '%s\n' /usr/local/cuda-* /opt/cuda /opt/cuda-* | sort -rV
}

# Sets CUDA_HOME and CUDA_VERSION to the first candidate that suits, and lists the others in
# tutti_found.
tutti_toolkit_choose ()
{
    tutti_candidates=$(tutti_toolkit_candidates)
    while read -r tutti_dir; do
        tutti_dir=$(cd "$tutti_dir" 2>/dev/null && pwd -P) || continue
        AS_CASE([$tutti_found,], [*" in $tutti_dir,"*], [continue])
        tutti_version=$(tutti_toolkit_version "$tutti_dir") || continue
        if test "${with_cuda_version:-$tutti_version}" = "$tutti_version"; then
            CUDA_HOME=$tutti_dir CUDA_VERSION=$tutti_version
            return 0
        fi
        tutti_found="${tutti_found:+$tutti_found, }$tutti_version in $tutti_dir"
    done <<TUTTI_END
$tutti_candidates
TUTTI_END
    return 1
}

AS_IF([test "${with_cuda_version+set}" = set], [
    AS_ECHO(["$with_cuda_version"]) | grep -Eqx '[[0-9]]+\.[[0-9]]+' ||
        AC_MSG_ERROR([--with-cuda-version takes X.Y, such as 12.2, not '$with_cuda_version'])])

AC_MSG_CHECKING([for a CUDA toolkit])
CUDA_VERSION= CUDA_CPPFLAGS= NVCC= tutti_found=
tutti_lacks="has no working bin/nvcc, or no cuda.h"
AS_IF([test "$with_cuda" = no], [AC_MSG_RESULT([not wanted])],
      [tutti_toolkit_choose], [AC_MSG_RESULT([$CUDA_VERSION in $CUDA_HOME])],
      [AC_MSG_RESULT([no])
       AS_IF([test -n "$with_cuda_version"],
             [AC_MSG_ERROR([no CUDA $with_cuda_version toolkit; found: ${tutti_found:-none}])],
             [test "$with_cuda" != yes && test "$with_cuda" != auto],
             [AC_MSG_ERROR([--with-cuda: '$with_cuda' $tutti_lacks])],
             [test -n "$CUDA_HOME"],
             [AC_MSG_ERROR([CUDA_HOME: '$CUDA_HOME' $tutti_lacks])],
             [test "$with_cuda" = yes],
             [AC_MSG_ERROR([no CUDA toolkit found: name its folder with --with-cuda=DIR])])])

AS_IF([test -z "$CUDA_VERSION"], [CUDA_HOME=], [
    AS_VERSION_COMPARE([$CUDA_VERSION], [12.0],
        [AC_MSG_ERROR([CUDA $CUDA_VERSION in $CUDA_HOME is too old: Tutti needs 12.0 or later, or --without-cuda])])
    AS_CASE([$CUDA_HOME], [*[[!-_+.,/@=~a-zA-Z0-9]]*],
            [AC_MSG_ERROR([make cannot use the toolkit in '$CUDA_HOME': move it to a plainer path])])
    NVCC="$CUDA_HOME/bin/nvcc --threads 0"
    tutti_toolkit_version "$CUDA_HOME" >/dev/null
    # A system folder comes after -I ones, so a toolkit's own nccl.h cannot hide ours. Naming
    # /usr/include would break the C++ library's #include_next.
    test "$tutti_include" = /usr/include || CUDA_CPPFLAGS="-isystem $tutti_include"
    AC_DEFINE([HAVE_CUDA], [1], [Define to support GPU ranks.])])
AC_SUBST([CUDA_VERSION])
AC_SUBST([CUDA_CPPFLAGS])
AC_SUBST([NVCC])
AM_CONDITIONAL([HAVE_CUDA], [test -n "$CUDA_VERSION"])
])
