# SPDX-License-Identifier: BSD-3-Clause
# The library.

lib_LTLIBRARIES += libnccl.la
libnccl_la_CFLAGS = $(AM_CFLAGS) $(SODIUM_CFLAGS) $(HWLOC_CFLAGS) -fvisibility=hidden
libnccl_la_LIBADD = libtutti-fold.la $(SODIUM_LIBS)
# Programs call dlclose() while our threads and thread-local destructors live on.
libnccl_la_LDFLAGS = -version-number $(NCCL_VERSION_NUMBER) -Wl,-z,nodelete \
	-export-symbols-regex '^(p?nccl|tutti[A-Z])'
libnccl_la_SOURCES = \
	src/api/api.h \
	src/api/collective.c \
	src/api/collective.h \
	src/api/composite.c \
	src/api/config.c \
	src/api/estimate.c \
	src/api/group.c \
	src/api/group.h \
	src/api/init.c \
	src/api/jobs.c \
	src/api/lifetime.c \
	src/api/membership.c \
	src/api/memory.c \
	src/api/operator.c \
	src/api/param.c \
	src/api/properties.c \
	src/api/refused.c \
	src/api/sided.c \
	src/api/suspend.c \
	src/api/version.c \
	src/api/window.c \
	src/cuda/gpu.h \
	src/host/brief.h \
	src/host/collective.c \
	src/host/convoy.c \
	src/host/host.c \
	src/host/host.h \
	src/host/island.h \
	src/host/post.c \
	src/host/progress.c \
	src/host/staged.c \
	src/host/transfer.c \
	src/util/conf.c \
	src/util/conf.h \
	src/util/error.c \
	src/util/error.h \
	src/util/inline.h \
	src/util/journal.c \
	src/util/journal.h \
	src/util/log.c \
	src/util/log.h \
	src/util/message.h \
	src/util/number.h \
	src/util/settings.c \
	src/util/settings.h \
	src/util/sync.h \
	src/util/systemd.c \
	src/util/systemd.h \
	src/util/thread.c \
	src/util/thread.h \
	src/util/trace.c \
	src/util/trace.h \
	src/util/yield.h

KERNEL_FILES = \
	src/cuda/kernel/abi.h \
	src/cuda/kernel/cell.cuh \
	src/cuda/kernel/convoy.cuh \
	src/cuda/kernel/desk.cuh \
	src/cuda/kernel/desk.h \
	src/cuda/kernel/device.cuh \
	src/cuda/kernel/docket.cuh \
	src/cuda/kernel/entry.h \
	src/cuda/kernel/errand.cuh \
	src/cuda/kernel/flagged.cuh \
	src/cuda/kernel/fold.cuh \
	src/cuda/kernel/header.cuh \
	src/cuda/kernel/kernels.cu \
	src/cuda/kernel/lane.cuh \
	src/cuda/kernel/layout.h \
	src/cuda/kernel/move.cuh \
	src/cuda/kernel/muster.cuh \
	src/cuda/kernel/muster.h \
	src/cuda/kernel/note.cuh \
	src/cuda/kernel/parley.cuh \
	src/cuda/kernel/plain.cuh \
	src/cuda/kernel/plain.h \
	src/cuda/kernel/ragged.cuh \
	src/cuda/kernel/staged.cuh \
	src/cuda/kernel/tally.cuh \
	src/cuda/kernel/tally.h \
	src/cuda/kernel/transfer.cuh \
	src/cuda/kernel/word.cuh
EXTRA_DIST += $(KERNEL_FILES)

if HAVE_CUDA
noinst_LTLIBRARIES += libtutti-driver.la
libtutti_driver_la_SOURCES = src/cuda/driver.c src/cuda/driver.h
libtutti_driver_la_LIBADD = -ldl

libnccl_la_LIBADD += libtutti-driver.la $(HWLOC_LIBS)
libnccl_la_SOURCES += \
	src/cuda/announce.c \
	src/cuda/borrower.c \
	src/cuda/buffers.c \
	src/cuda/cards.c \
	src/cuda/citations.c \
	src/cuda/cluster.c \
	src/cuda/context.c \
	src/cuda/context.h \
	src/cuda/desk.c \
	src/cuda/desk.h \
	src/cuda/convoy.c \
	src/cuda/distance.c \
	src/cuda/encode.c \
	src/cuda/engine.c \
	src/cuda/fatbin.S \
	src/cuda/gpu.c \
	src/cuda/launch.c \
	src/cuda/launcher.c \
	src/cuda/launcher.h \
	src/cuda/layout.c \
	src/cuda/lender.c \
	src/cuda/loans.c \
	src/cuda/loans.h \
	src/cuda/lull.c \
	src/cuda/memory.c \
	src/cuda/muster.c \
	src/cuda/order.c \
	src/cuda/plain.c \
	src/cuda/rank.h \
	src/cuda/spanning.c \
	src/cuda/stages.c \
	src/cuda/suspend.c \
	src/cuda/tally.c \
	src/cuda/transfers.c \
	src/cuda/turnstile.c \
	src/cuda/watch.c \
	src/cuda/window.c

src/cuda/fatbin.lo: tutti.fatbin

# Rewritten only when it differs, so that configuring again does not by itself cost minutes.
CLEANFILES += tutti.fatbin tutti.fatbin.flags
tutti.fatbin.flags: config.status
	@echo $(CUDA_VERSION) $(NVCC) $(NVCCFLAGS) $(NVCC_GENCODE) >$@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

NVCC_FATBIN = $(NVCC) $(NVCCFLAGS) $(NVCC_GENCODE) -std=c++20 -I$(top_srcdir)/src -fatbin -t 0 \
	-Xfatbin -compress-all
FATBIN_INPUTS = $(KERNEL_FILES) src/plan/call.h src/plan/element.h src/plan/plan.h \
	src/plan/steps.h src/util/inline.h src/util/number.h src/util/settings.h
tutti.fatbin: $(FATBIN_INPUTS) tutti.fatbin.flags
	$(AM_V_GEN)$(NVCC_FATBIN) -o $@ $(top_srcdir)/src/cuda/kernel/kernels.cu
else
libnccl_la_SOURCES += src/cuda/absent.c
endif
