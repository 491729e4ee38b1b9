# SPDX-License-Identifier: BSD-3-Clause
# Reductions on host memory. Each source names its own instruction set, so all share these flags.

noinst_LTLIBRARIES += libtutti-fold.la
libtutti_fold_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden -ffp-contract=off
libtutti_fold_la_SOURCES = \
	src/host/fold.c \
	src/host/fold.h \
	src/host/fold_convert.c \
	src/host/fold_environment.h \
	src/host/fold_isa.h \
	src/host/fold_kernels.h \
	src/host/fold_lanes.h \
	src/host/fold_portable.c \
	src/host/fold_vector.h

if HOST_X86_64
libtutti_fold_la_SOURCES += src/host/fold_avx2.c src/host/fold_avx512.c
else
if HOST_AARCH64
libtutti_fold_la_SOURCES += src/host/fold_neon.c
else
libtutti_fold_la_LIBADD = -lm
endif
endif
