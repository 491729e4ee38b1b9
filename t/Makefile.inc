# The conformance suite, and the scripts that run it on each back end.

check_PROGRAMS += t/suite/suite
t_suite_suite_SOURCES = t/tap.h t/suite/suite.h t/suite/main.c t/suite/world.h t/suite/world.c \
	t/suite/layout.c t/suite/crew.c t/suite/team.c t/suite/verdict.c t/suite/system.c \
	t/suite/backend-host.c t/suite/reference.h t/suite/reference.c \
	t/suite/batch.h t/suite/batch.c t/suite/op.c t/suite/issue.c \
	t/suite/collectives.c t/suite/arithmetic.c t/suite/groups.c t/suite/random.c \
	t/suite/vast.c t/suite/memory.c t/suite/arguments.c t/suite/configs.c t/suite/names.c \
	t/suite/lifecycle.c t/suite/membership.c t/suite/suspension.c t/suite/states.c \
	t/suite/settings.c t/suite/params.c t/suite/estimates.c t/suite/uneven.c t/suite/hosts.c \
	t/suite/failure.h t/suite/failure.c t/suite/campaign.c t/suite/processes.c \
	t/suite/consumers.c t/suite/scene.h t/suite/scene.c t/suite/sided.c t/suite/sided-errors.c
t_suite_suite_LDADD = libnccl.la -lm
t_suite_suite_LDFLAGS = -no-install

if HAVE_CUDA
t_suite_suite_SOURCES += t/suite/gpu.h t/suite/backend-gpu.c t/suite/streams.c t/suite/graphs.c \
	t/suite/model.c t/suite/registered.c t/suite/grids.c t/suite/soak.c t/suite/fatbin.S
t_suite_suite_LDADD += libtutti-driver.la

t/suite/fatbin.$(OBJEXT): suite.fatbin

CLEANFILES += suite.fatbin
suite.fatbin: t/suite/nap.cu src/cuda/kernel/device.cuh tutti.fatbin.flags
	$(AM_V_GEN)$(NVCC_FATBIN) -o $@ $(top_srcdir)/t/suite/nap.cu
endif

SUITE_TESTS = t/host.t t/model.t t/tcp-host.t t/tcp-model.t t/gpu-threads.t t/gpu-processes.t \
	t/gpu-network.t t/gpu-fatal.t t/gpu-memcheck.t t/soak.t t/gpu-soak.t
TESTS += $(SUITE_TESTS)
ASAN_TESTS += t/host.t t/model.t t/tcp-host.t t/tcp-model.t
TSAN_TESTS += t/host.t t/tcp-host.t
TSAN_TARGETS += t/suite/suite
EXTRA_DIST += $(SUITE_TESTS) t/suite/common.sh t/suite/hosts.sh t/suite/soak.sh t/suite/nap.cu \
	t/suite/.clang-format

check_PROGRAMS += t/manual
t_manual_LDADD = libnccl.la -ldl
t_manual_LDFLAGS = -no-install
TESTS += t/manual
