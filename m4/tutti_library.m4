# SPDX-License-Identifier: BSD-3-Clause
# Libraries that Tutti can do without.

# TUTTI_OPTIONAL_LIBRARY(name, PREFIX, oldest version, purpose, [module = name])
# Uses the module if it is there; --with-name insists, and --without-name declines. Gives
# PREFIX_CFLAGS, PREFIX_LIBS and HAVE_PREFIX, and leaves yes or no in with_name.
AC_DEFUN([TUTTI_OPTIONAL_LIBRARY], [
AC_ARG_WITH([$1], [AS_HELP_STRING([--without-$1], [do without $1 ($4)])], [], [with_$1=auto])
AS_CASE([$with_$1],
        [no], [$2_CFLAGS= $2_LIBS=],
        [yes|auto],
        [PKG_CHECK_MODULES([$2], [m4_default([$5], [$1]) >= $3],
                           [with_$1=yes
                            AC_DEFINE([HAVE_$2], [1], [Define to use $1.])],
                           [AS_IF([test "$with_$1" = yes],
                                  [AC_MSG_ERROR(m4_normalize([--with-$1: pkg-config finds no
                                                m4_default([$5], [$1]) $3 or later]))])
                            with_$1=no])],
        [AC_MSG_ERROR([--with-$1 takes no folder: add that library to PKG_CONFIG_PATH])])
AM_CONDITIONAL([HAVE_$2], [test "$with_$1" = yes])
])
