# SPDX-License-Identifier: BSD-3-Clause

# TUTTI_FOLDER(option, variable, CONDITIONAL, default under the prefix, content)
# An installation folder that --with-option moves, and --without-option leaves empty.
AC_DEFUN([TUTTI_FOLDER], [
AC_ARG_WITH([$1], [AS_HELP_STRING([--with-$1=DIR], [the folder for $5 @<:@PREFIX/$4@:>@])],
            [$2=$withval], [$2=yes])
AS_CASE([$$2],
        [yes], [$2='${prefix}/$4'],
        [no|/*|'$'*], [],
        [AC_MSG_ERROR([--with-$1 takes an absolute folder, not '$$2'])])
AC_SUBST([$2])
AM_CONDITIONAL([$3], [test "$$2" != no])
])
