# SPDX-License-Identifier: BSD-3-Clause
# One Makefile for the whole tree. Each part lists its own files in a fragment.

ACLOCAL_AMFLAGS = -I m4
AM_MAKEFLAGS = --no-print-directory

AM_CPPFLAGS = -I$(top_srcdir)/src -I$(top_srcdir)/src/include $(CUDA_CPPFLAGS) \
	-DTUTTI_NO_CUDA_HEADERS
AM_CFLAGS = -std=c23 -pthread $(WARN_CFLAGS)
AM_CXXFLAGS = -std=c++23 -pthread $(WARN_CFLAGS)

lib_LTLIBRARIES =
noinst_LTLIBRARIES =
check_LTLIBRARIES =
bin_PROGRAMS =
check_PROGRAMS =
TESTS =
# The tests that "quickstart check" repeats under each sanitizer.
ASAN_TESTS =
TSAN_TESTS =
# All that those of ThreadSanitizer need.
TSAN_TARGETS =
EXTRA_DIST =
CLEANFILES =

include_HEADERS = src/include/nccl.h src/include/tutti.h
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = nccl.pc tutti.pc

include src/Makefile.inc
include src/comm/Makefile.inc
include src/host/fold.inc
include src/net/Makefile.inc
include src/plan/Makefile.inc
include src/plugin/Makefile.inc
include src/span/Makefile.inc
include src/tcp/Makefile.inc
include src/verbs/Makefile.inc
include src/cmd/Makefile.inc
include packaging/Makefile.inc
include systemd/Makefile.inc
# Tests start in this order, and those in the emulator take longest.
include t/verbs/Makefile.inc
include t/Makefile.inc
include t/cmd/Makefile.inc
include t/cuda/Makefile.inc
include t/faults/Makefile.inc
include t/fold/Makefile.inc
include t/frameworks/Makefile.inc
include t/operator/Makefile.inc
include t/plan/Makefile.inc
include t/plugin/Makefile.inc
include t/meet/Makefile.inc
include t/links/Makefile.inc

BUILD_TESTS = t/build-configure.t t/build-install.t t/build-quickstart.t
TESTS += $(BUILD_TESTS)
LINT_TESTS = t/lint-tidy.t t/lint-style.t

EXTRA_DIST += README.md CHANGELOG.md LICENSE bench docs quickstart .ci/run .clang-format \
	.clang-tidy t/launch $(BUILD_TESTS) $(LINT_TESTS) t/build-common.sh t/build-sample.c

# configure reads the interface level from the header.
CONFIGURE_DEPENDENCIES = $(top_srcdir)/src/include/nccl.h

PROVE = prove
PROVEFLAGS = -j2

check-TESTS:
	@$(PROVE) $(PROVEFLAGS) --exec $(srcdir)/t/launch $(TESTS)

.PHONY: check-programs tsan-programs lint
lint:
	@$(PROVE) $(PROVEFLAGS) --exec $(srcdir)/t/launch $(LINT_TESTS)

check-programs: $(check_LTLIBRARIES) $(check_PROGRAMS)
tsan-programs: $(TSAN_TARGETS)

clean-local:
	rm -rf lint

print-%:
	@echo '$($*)'

AM_DISTCHECK_CONFIGURE_FLAGS = $(if $(CUDA_VERSION),--with-cuda=$(CUDA_HOME),--without-cuda) \
	NVCC_GENCODE='$(NVCC_GENCODE)' NVCCFLAGS='$(NVCCFLAGS)'
