# SPDX-License-Identifier: BSD-3-Clause
# The RDMA link's tests. Most run on Soft-RoCE, in an emulator.

EXTRA_DIST += t/verbs/README.md t/verbs/rxe-vm t/verbs/vm-init t/verbs/vm-guest \
	t/verbs/common.sh t/verbs/topology.xml t/verbs/fabric.t t/verbs/suite.t t/verbs/ports.t

if HAVE_VERBS
check_LTLIBRARIES += t/verbs/libparts.la t/verbs/shim.la
t_verbs_libparts_la_SOURCES = $(VERBS_FILES) src/verbs/survey.c src/net/inbox.c src/util/conf.c \
	src/util/error.c src/util/journal.c src/util/log.c src/util/settings.c src/util/thread.c src/util/systemd.c
t_verbs_libparts_la_CFLAGS = $(AM_CFLAGS) $(VERBS_CFLAGS)

t_verbs_shim_la_SOURCES = t/verbs/shim.c
t_verbs_shim_la_CFLAGS = $(AM_CFLAGS) $(VERBS_CFLAGS)
t_verbs_shim_la_LDFLAGS = $(AM_LDFLAGS) -module -avoid-version -shared -rpath /nowhere
t_verbs_shim_la_LIBADD = $(VERBS_LIBS)

check_PROGRAMS += t/verbs/choice t/verbs/link t/verbs/job
t_verbs_job_LDADD = libnccl.la
t_verbs_job_LDFLAGS = -no-install
t_verbs_choice_LDADD = t/verbs/libparts.la
t_verbs_link_LDADD = t/verbs/libparts.la
TESTS += t/verbs/choice
endif

TESTS += t/verbs/fabric.t t/verbs/suite.t
ASAN_TESTS += t/verbs/ports.t
