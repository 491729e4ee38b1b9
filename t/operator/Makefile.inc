# SPDX-License-Identifier: BSD-3-Clause
# Tests of status, doctor, monitor, the journal and the messages' documentation.

check_PROGRAMS += t/operator/job
t_operator_job_LDADD = libnccl.la
t_operator_job_LDFLAGS = -no-install
if HAVE_CUDA
t_operator_job_LDADD += libtutti-driver.la
endif

OPERATOR_TESTS = t/operator/doctor.t t/operator/guest.t t/operator/journal.t t/operator/messages.t \
	t/operator/monitor.t t/operator/nvtx.t t/operator/quiet.t t/operator/status.t
TESTS += $(OPERATOR_TESTS)
ASAN_TESTS += t/operator/monitor.t t/operator/status.t
EXTRA_DIST += $(OPERATOR_TESTS) t/operator/common.sh t/operator/profiler.c
