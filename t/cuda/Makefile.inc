# The test driver. -rpath makes libtool build shared libraries that are never installed.

EXTRA_DIST += t/cuda/README.md

if HAVE_CUDA
check_LTLIBRARIES += t/cuda/libmodel.la t/cuda/libcuda.la t/cuda/libnvidia-ml.la

FAKE_CPPFLAGS = -I$(top_srcdir)/t/cuda/twin -I$(top_srcdir)/t/cuda $(AM_CPPFLAGS)
FAKE_CXXFLAGS = $(AM_CXXFLAGS) -O2 -ffp-contract=off -fno-strict-aliasing -fno-exceptions \
	-fvisibility=hidden
FAKE_LDFLAGS = $(AM_LDFLAGS) -shared -rpath /nowhere -version-info 1

t_cuda_libmodel_la_SOURCES = \
	t/cuda/access.c t/cuda/call.c t/cuda/capture.c t/cuda/context.c t/cuda/copy.c \
	t/cuda/engine.c t/cuda/engine.h t/cuda/fiber.c t/cuda/fiber.h t/cuda/graph.c t/cuda/grid.c \
	t/cuda/ipc.c t/cuda/launch.c t/cuda/machine.h t/cuda/memory.c t/cuda/model.h t/cuda/rdma.c \
	t/cuda/rdma.h t/cuda/region.c t/cuda/settings.c t/cuda/settings.h t/cuda/stream.c \
	t/cuda/task.c t/cuda/virtual.c
t_cuda_libmodel_la_LIBADD = -lm

t_cuda_libcuda_la_SOURCES = t/cuda/kernels.cc t/cuda/twin/cuda/kernel/device.cuh
t_cuda_libcuda_la_CPPFLAGS = $(FAKE_CPPFLAGS)
t_cuda_libcuda_la_CXXFLAGS = $(FAKE_CXXFLAGS)
t_cuda_libcuda_la_LDFLAGS = $(FAKE_LDFLAGS) -Wl,-z,nodelete
t_cuda_libcuda_la_LIBADD = t/cuda/libmodel.la

t_cuda_libnvidia_ml_la_SOURCES = t/cuda/nvml.c t/cuda/nvml.h t/cuda/settings.c
t_cuda_libnvidia_ml_la_LDFLAGS = $(FAKE_LDFLAGS)

check_PROGRAMS += t/cuda/self-test
TESTS += t/cuda/self-test
ASAN_TESTS += t/cuda/self-test
t_cuda_self_test_SOURCES = \
	t/cuda/check/check.h t/cuda/check/kernel.c t/cuda/check/machine.c t/cuda/check/main.c \
	t/cuda/check/memory.c t/cuda/check/probe.cc t/cuda/check/probe.h t/cuda/check/stream.c
t_cuda_self_test_CPPFLAGS = $(FAKE_CPPFLAGS)
t_cuda_self_test_CXXFLAGS = $(FAKE_CXXFLAGS)
t_cuda_self_test_LDFLAGS = $(AM_LDFLAGS) -no-install
t_cuda_self_test_LDADD = t/cuda/libmodel.la t/cuda/libnvidia-ml.la
endif
