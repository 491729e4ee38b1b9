# SPDX-License-Identifier: BSD-3-Clause
AC_PREREQ([2.69])
AC_INIT([Tutti], [0.1.0], [], [tutti])
AC_CONFIG_SRCDIR([src/include/tutti.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AC_CANONICAL_HOST
dnl Makefile.am overrides check-TESTS, to run the tests with prove.
AM_INIT_AUTOMAKE([1.15 foreign subdir-objects serial-tests tar-ustar no-dist-gzip dist-xz
                  -Wall -Wno-override -Wno-portability])
AM_SILENT_RULES([yes])

AS_CASE([$host_os], [linux*], [], [AC_MSG_ERROR([Tutti runs on Linux only, not on $host_os])])
AM_CONDITIONAL([HOST_X86_64], [test "$host_cpu" = x86_64])
AM_CONDITIONAL([HOST_AARCH64], [test "$host_cpu" = aarch64])

dnl The library's file and nccl.pc carry the interface level, which nccl.h states.
m4_define([tutti_nccl_level],
          [m4_esyscmd_s([sed -n 's/^#define NCCL_$1 //p' src/include/nccl.h])])
AC_SUBST([NCCL_VERSION], [tutti_nccl_level(MAJOR).tutti_nccl_level(MINOR).tutti_nccl_level(PATCH)])
AC_SUBST([NCCL_VERSION_NUMBER], [$(echo "$NCCL_VERSION" | tr . :)])
dnl The man pages' date, which must not depend on the day of the build.
AC_SUBST([RELEASE_DATE],
         [m4_esyscmd_s([sed -n '/^ -- /{s/.*>  //p;q}' debian/changelog | date -u -f - +%F])])

AC_PROG_SED
TUTTI_CUDA
TUTTI_NVCC
TUTTI_GENCODE
AC_SUBST([TUTTI_BUILD_VERSION], [$PACKAGE_VERSION${CUDA_VERSION:++cuda$CUDA_VERSION}])
AC_DEFINE_UNQUOTED([TUTTI_BUILD_VERSION], ["$TUTTI_BUILD_VERSION"],
                   [Tutti's version, and that of the toolkit that compiles the kernels.])

AC_PROG_CC([gcc-16 gcc cc])
AC_PROG_CXX([g++-16 g++ c++])
AC_USE_SYSTEM_EXTENSIONS
TUTTI_COMPILERS
AM_PROG_AS
AM_PROG_AR
PKG_PROG_PKG_CONFIG
LT_INIT([disable-static pic-only])
AC_SEARCH_LIBS([dlopen], [dl])
AC_SEARCH_LIBS([timer_create], [rt])
PKG_CHECK_MODULES([SODIUM], [libsodium], [],
                  [AC_MSG_ERROR([libsodium is missing: install libsodium-dev or libsodium-devel])])
TUTTI_OPTIONAL_LIBRARY([hwloc], [HWLOC], [2.1], [PCI distances between GPUs and NICs])
TUTTI_OPTIONAL_LIBRARY([jansson], [JANSSON], [2.11], [the command's JSON output])
dnl Only the headers are used, of rdma-core 34 or later: the library is loaded at run time.
TUTTI_OPTIONAL_LIBRARY([verbs], [VERBS], [1.12], [InfiniBand and RoCE], [libibverbs])

dnl NVTX is a header of the toolkit's, and needs no library.
tutti_saved_CPPFLAGS=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $CUDA_CPPFLAGS"
AC_CHECK_HEADERS([nvtx3/nvToolsExt.h])
CPPFLAGS=$tutti_saved_CPPFLAGS

TUTTI_FOLDER([systemdsystemunitdir], [systemdunitdir], [INSTALL_UNIT], [lib/systemd/system],
             [the monitor's unit])
TUTTI_FOLDER([journalcatalogdir], [journalcatalogdir], [INSTALL_CATALOG], [lib/systemd/catalog],
             [the journal's catalog])

AC_ARG_WITH([max-ib-devs],
            [AS_HELP_STRING([--with-max-ib-devs=N],
                            [use at most N of a host's RDMA ports @<:@1024@:>@])],
            [], [with_max_ib_devs=1024])
AS_CASE([$with_max_ib_devs], [''|0*|*[[!0-9]]*|??????????*],
        [AC_MSG_ERROR([--with-max-ib-devs takes a number from 1 up, not '$with_max_ib_devs'])])
AC_DEFINE_UNQUOTED([TUTTI_MAX_IB_DEVS], [$with_max_ib_devs], [The most RDMA ports in use.])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make compiler warnings errors])],
              [], [enable_werror=no])
WARN_CFLAGS="-Wall -Wextra"
AS_IF([test "$enable_werror" = yes], [WARN_CFLAGS="$WARN_CFLAGS -Werror"])
AC_SUBST([WARN_CFLAGS])

AC_ARG_ENABLE([sanitizer],
              [AS_HELP_STRING([--enable-sanitizer=KIND],
                              [instrument the host code: address (with undefined) or thread])],
              [], [enable_sanitizer=no])
AS_CASE([$enable_sanitizer],
        [no], [sanitize=],
        [address], [sanitize="-fsanitize=address,undefined -fno-sanitize-recover=all"],
        [thread], [sanitize="-fsanitize=thread"],
        [AC_MSG_ERROR([--enable-sanitizer takes address or thread, not '$enable_sanitizer'])])
AC_SUBST([SANITIZER], [${sanitize:+$enable_sanitizer}])
dnl These go in the user's variables, which no target's own flags can displace.
CFLAGS="$CFLAGS${sanitize:+ $sanitize -fno-omit-frame-pointer}"
CXXFLAGS="$CXXFLAGS${sanitize:+ $sanitize -fno-omit-frame-pointer}"

TUTTI_STATIC

AC_CONFIG_FILES([Makefile nccl.pc tutti.pc t/launch.env])
AC_OUTPUT

AS_IF([test -n "$CUDA_VERSION"],
      [cuda_summary="$CUDA_VERSION in $CUDA_HOME"],
      [cuda_summary="no: host ranks only"])
AS_IF([test "$with_verbs" = yes],
      [verbs_summary="yes, on up to $with_max_ib_devs ports"],
      [verbs_summary="no: TCP only"])
cat <<SUMMARY

Tutti $TUTTI_BUILD_VERSION, with NCCL's interface at level $NCCL_VERSION

  Prefix:     $prefix
  Host:       $host
  Compiler:   $CC $CFLAGS $WARN_CFLAGS
  CUDA:       $cuda_summary
  nvcc needs: ${tutti_nvcc_needs:-nothing}
  GPU code:   ${tutti_gpu_code:-none}
  Verbs:      $verbs_summary
  hwloc:      $with_hwloc
  jansson:    $with_jansson
  NVTX:       $ac_cv_header_nvtx3_nvToolsExt_h
  Static:     $tutti_static
  Sanitizer:  ${SANITIZER:-none}

SUMMARY
