# SPDX-License-Identifier: BSD-3-Clause
# Tests of the tutti command.

COMMAND_TESTS = t/cmd/bench.t t/cmd/bench-gpu.t t/cmd/figures.t t/cmd/launcher.t \
	t/cmd/launcher-hosts.t t/cmd/peers.t t/cmd/run.t t/cmd/usage.t
TESTS += $(COMMAND_TESTS)
ASAN_TESTS += t/cmd/bench.t t/cmd/launcher.t t/cmd/run.t
EXTRA_DIST += $(COMMAND_TESTS) t/cmd/check-corners.pl t/cmd/check-json.pl \
	t/cmd/client.c t/cmd/common.sh

# Without -rpath, libtool would make an archive of it.
check_LTLIBRARIES += t/cmd/mock-nccl.la
t_cmd_mock_nccl_la_SOURCES = t/cmd/mock-nccl.c
t_cmd_mock_nccl_la_LDFLAGS = -module -avoid-version -rpath /nowhere

if HAVE_CUDA
check_LTLIBRARIES += t/cmd/spoiler.la
t_cmd_spoiler_la_SOURCES = t/cmd/spoiler.c
t_cmd_spoiler_la_LDFLAGS = -module -avoid-version -rpath /nowhere
t_cmd_spoiler_la_LIBADD = libnccl.la t/cuda/libcuda.la
endif
