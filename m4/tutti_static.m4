# SPDX-License-Identifier: BSD-3-Clause
# libnccl_static.a. Programs link it with libc's libraries alone, so it holds the others.

# TUTTI_STATIC
# Follows the search for libsodium and hwloc. Gives STATIC_ARCHIVES, BUILD_STATIC and
# STATIC_LOADS_HWLOC, and leaves a description in tutti_static.
AC_DEFUN([TUTTI_STATIC], [
AC_ARG_ENABLE([nccl-static],
              [AS_HELP_STRING([--disable-nccl-static],
                              [do not build libnccl_static.a (default: if libsodium.a is found)])],
              [], [enable_nccl_static=auto])
AC_CHECK_TOOL([OBJCOPY], [objcopy], [objcopy])

# Prints the path of a module's archive, if it has one that needs nothing beyond libc's libraries.
tutti_static_archive ()
{
    for tutti_word in $($PKG_CONFIG --static --libs-only-l "$[1]"); do
        AS_CASE([$tutti_word], [-l$[2]|-ldl|-lm|-lpthread|-lrt], [], [return 1])
    done
    for tutti_archive in "$($PKG_CONFIG --variable=libdir "$[1]")/lib$[2].a" \
        "$($CC -print-file-name="lib$[2].a")"; do
        test -f "$tutti_archive" && AS_ECHO(["$tutti_archive"]) && return
    done
    return 1
}

AC_MSG_CHECKING([whether to build libnccl_static.a])
tutti_static=yes tutti_loads_hwloc=no
AS_IF([test "$enable_nccl_static" = no], [tutti_static=no],
      [test "$enable_nccl_static" = auto && test -n "$SANITIZER"], [tutti_static=no],
      [STATIC_ARCHIVES=$(tutti_static_archive libsodium sodium)], [],
      [test "$enable_nccl_static" = auto], [tutti_static="no: there is no libsodium.a"],
      [AC_MSG_ERROR([libnccl_static.a needs libsodium.a: install libsodium-static or libsodium-dev])])
AS_IF([test "$tutti_static" = yes && test "$with_hwloc" = yes],
      [AS_IF([tutti_archive=$(tutti_static_archive hwloc hwloc)],
             [STATIC_ARCHIVES="$STATIC_ARCHIVES $tutti_archive"],
             [tutti_loads_hwloc=yes tutti_static="yes; it loads hwloc at run time"])])
AC_MSG_RESULT([$tutti_static])
AC_SUBST([STATIC_ARCHIVES])
AM_CONDITIONAL([BUILD_STATIC], [test -n "$STATIC_ARCHIVES"])
AM_CONDITIONAL([STATIC_LOADS_HWLOC], [test "$tutti_loads_hwloc" = yes])
])
