# SPDX-License-Identifier: BSD-3-Clause
# Tests of status, doctor, monitor, the journal and the messages' documentation.

check_PROGRAMS += t/operator/job
t_operator_job_LDADD = libnccl.la
t_operator_job_LDFLAGS = -no-install
if HAVE_CUDA
t_operator_job_LDADD += libtutti-driver.la
endif

OPERATOR_TESTS = t/operator/quiet.t
TESTS += $(OPERATOR_TESTS)
EXTRA_DIST += $(OPERATOR_TESTS) t/operator/common.sh
