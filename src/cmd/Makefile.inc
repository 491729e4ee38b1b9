# SPDX-License-Identifier: BSD-3-Clause
# The tutti command. It loads libnccl at run time, by its path.

bin_PROGRAMS += src/cmd/tutti
src_cmd_tutti_SOURCES = \
	src/cmd/bench/bench.c \
	src/cmd/bench/check.c \
	src/cmd/bench/corners.c \
	src/cmd/bench/corners.h \
	src/cmd/bench/courier.c \
	src/cmd/bench/courier.h \
	src/cmd/bench/data.c \
	src/cmd/bench/data.h \
	src/cmd/bench/device.h \
	src/cmd/bench/host.c \
	src/cmd/bench/job.c \
	src/cmd/bench/job.h \
	src/cmd/bench/launcher.c \
	src/cmd/bench/launcher.h \
	src/cmd/bench/library.c \
	src/cmd/bench/library.h \
	src/cmd/bench/machine.c \
	src/cmd/bench/machine.h \
	src/cmd/bench/meet.c \
	src/cmd/bench/options.c \
	src/cmd/bench/options.h \
	src/cmd/bench/pmi.c \
	src/cmd/bench/point.c \
	src/cmd/bench/point.h \
	src/cmd/bench/rank.c \
	src/cmd/bench/rank.h \
	src/cmd/bench/report.h \
	src/cmd/bench/score.c \
	src/cmd/bench/suite.c \
	src/cmd/bench/sweep.c \
	src/cmd/bench/table.c \
	src/cmd/bench/timing.c \
	src/cmd/command.c \
	src/cmd/command.h \
	src/cmd/crew.c \
	src/cmd/crew.h \
	src/cmd/doctor/doctor.c \
	src/cmd/doctor/doctor.h \
	src/cmd/doctor/gpu.c \
	src/cmd/doctor/loader.c \
	src/cmd/doctor/rdma.c \
	src/cmd/doctor/system.c \
	src/cmd/doctor/trial.c \
	src/cmd/doctor/ward.c \
	src/cmd/locate.c \
	src/cmd/main.c \
	src/cmd/redirect.h \
	src/cmd/run.c \
	src/cmd/status/judge.c \
	src/cmd/status/metrics.c \
	src/cmd/status/monitor.c \
	src/cmd/status/server.c \
	src/cmd/status/server.h \
	src/cmd/status/snapshot.c \
	src/cmd/status/snapshot.h \
	src/cmd/status/status.c \
	src/cmd/status/text.c \
	src/net/record.c \
	src/plan/call.c \
	src/util/systemd.c
src_cmd_tutti_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS) \
	-DTUTTI_BINDIR='"$(bindir)"' \
	-DTUTTI_LIBDIR='"$(libdir)"' \
	-DTUTTI_PKGLIBDIR='"$(pkglibdir)"'
src_cmd_tutti_LDADD = $(JANSSON_LIBS) -ldl -lm

if HAVE_CUDA
src_cmd_tutti_SOURCES += src/cmd/bench/fatbin.S src/cmd/bench/gpu.c src/cmd/bench/kernels.h
src_cmd_tutti_LDADD += libtutti-driver.la

src/cmd/bench/tutti-fatbin.$(OBJEXT): bench.fatbin

CLEANFILES += bench.fatbin
bench.fatbin: src/cmd/bench/kernels.cu src/cmd/bench/kernels.h src/cuda/kernel/device.cuh \
		tutti.fatbin.flags
	$(AM_V_GEN)$(NVCC_FATBIN) -o $@ $(top_srcdir)/src/cmd/bench/kernels.cu
endif
EXTRA_DIST += src/cmd/bench/kernels.cu
if HAVE_JANSSON
src_cmd_tutti_SOURCES += src/cmd/bench/json.c src/cmd/json.c src/cmd/json.h src/cmd/status/json.c
endif

# The folders are compiled in, and configure may have changed them.
src/cmd/tutti-locate.$(OBJEXT): Makefile

# The loader module of "tutti run". It has its own rule because it must call nothing, whatever
# instrumentation CFLAGS asks for, and only flags that come after those can ensure it.
redirectexecdir = $(pkglibdir)
redirectexec_DATA = src/cmd/redirect.so
EXTRA_DIST += src/cmd/redirect.c
CLEANFILES += src/cmd/redirect.so

src/cmd/redirect.so: src/cmd/redirect.c src/cmd/redirect.h config.h src/cmd/$(am__dirstamp)
	$(AM_V_CC)$(COMPILE) $(LDFLAGS) -fno-sanitize=all -fno-stack-protector -fno-profile-arcs \
		-ffreestanding -fPIC -shared -nostdlib -Wl,-z,defs -o $@ $(srcdir)/src/cmd/redirect.c
