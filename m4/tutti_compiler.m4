# SPDX-License-Identifier: BSD-3-Clause
# Checks the compilers of host code. nvcc has one of its own: see tutti_nvcc.m4.

# TUTTI_IF_OLD_GCC(ACTION)
# Does ACTION unless the current language's compiler is GCC 16 or later. clang claims to be GCC 4.
AC_DEFUN([TUTTI_IF_OLD_GCC], [
AC_MSG_CHECKING([whether the _AC_LANG compiler is GCC 16 or later])
AC_COMPILE_IFELSE([AC_LANG_SOURCE([[char recent[__GNUC__ >= 16 ? 1 : -1];]])],
                  [AC_MSG_RESULT([yes])],
                  [AC_MSG_RESULT([no])
                   $1])
])

# TUTTI_COMPILERS
# Follows AC_PROG_CC and AC_PROG_CXX.
AC_DEFUN([TUTTI_COMPILERS], [
AC_ARG_ENABLE([gcc-check],
              [AS_HELP_STRING([--disable-gcc-check],
                              [take any compiler that knows C23, where GCC 16 cannot be had])],
              [], [enable_gcc_check=yes])
AS_IF([test "$enable_gcc_check" = no], [
    tutti_saved_CFLAGS=$CFLAGS
    CFLAGS="-std=c23 $CFLAGS"
    AC_COMPILE_IFELSE([AC_LANG_SOURCE([[constexpr bool c23 = true;]])], [],
                      [AC_MSG_ERROR([$CC does not take -std=c23: Tutti needs GCC 14 at the least])])
    CFLAGS=$tutti_saved_CFLAGS
], [
    TUTTI_IF_OLD_GCC([AC_MSG_ERROR([Tutti needs GCC 16 or later, and '$CC' is $($CC --version | $SED 1q).
Install GCC 16, and put it on PATH or name it with CC=... CXX=...; see docs/building.md.])])
    AC_LANG_PUSH([C++])
    TUTTI_IF_OLD_GCC([AC_MSG_WARN([the library needs no C++, but its tests need CXX to be GCC 16 too])])
    AC_LANG_POP([C++])
])
])
