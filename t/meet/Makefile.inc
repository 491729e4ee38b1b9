# SPDX-License-Identifier: BSD-3-Clause
# How ranks find one another across hosts.

check_PROGRAMS += t/meet/rank
t_meet_rank_SOURCES = t/steps.h t/meet/rank.c
t_meet_rank_LDADD = libnccl.la
t_meet_rank_LDFLAGS = -no-install

MEET_TESTS = t/meet/network.t t/meet/ranks.t
TESTS += $(MEET_TESTS)
ASAN_TESTS += $(MEET_TESTS)
EXTRA_DIST += $(MEET_TESTS) t/meet/common.sh
