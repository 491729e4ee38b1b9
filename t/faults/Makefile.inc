# SPDX-License-Identifier: BSD-3-Clause
# Faults that are brought about on purpose.

check_LTLIBRARIES += t/faults/saboteur.la
t_faults_saboteur_la_SOURCES = t/faults/saboteur.c t/faults/saboteur.h
t_faults_saboteur_la_CFLAGS = $(AM_CFLAGS) $(SODIUM_CFLAGS)
t_faults_saboteur_la_LDFLAGS = $(AM_LDFLAGS) -module -avoid-version -shared -rpath /nowhere
t_faults_saboteur_la_LIBADD = -ldl

check_PROGRAMS += t/faults/fuzz
t_faults_fuzz_LDADD = libnccl.la
t_faults_fuzz_LDFLAGS = -no-install

FAULT_TESTS = t/faults/table.t t/faults/strangers.t t/faults/process.t t/faults/campaign.t \
	t/faults/campaign-verbs.t t/torch/faults.t
TESTS += $(FAULT_TESTS)
ASAN_TESTS += t/faults/fuzz.t
EXTRA_DIST += $(FAULT_TESTS) t/faults/common.sh t/faults/fuzz.t t/faults/link t/torch/faults.py
