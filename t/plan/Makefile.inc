# SPDX-License-Identifier: BSD-3-Clause
# The plan checker, and the program that prints the cost model's table.

PLAN_TESTS = t/plan/proofs t/plan/bounds t/plan/mutants
check_PROGRAMS += $(PLAN_TESTS) t/plan/estimate
check_LTLIBRARIES += t/plan/libcheck.la
TESTS += $(PLAN_TESTS)
ASAN_TESTS += $(PLAN_TESTS)

t_plan_libcheck_la_SOURCES = \
	$(PLAN_FILES) \
	t/plan/agenda.c \
	t/plan/agenda.h \
	t/plan/check.c \
	t/plan/check.h \
	t/plan/island.c \
	t/plan/job.c \
	t/plan/job.h \
	t/plan/measure.c \
	t/plan/measure.h \
	t/plan/memory.c \
	t/plan/memory.h \
	t/plan/programs.c \
	t/plan/run.h \
	t/plan/seat.c \
	t/plan/seat.h

t_plan_proofs_SOURCES = t/tap.h t/plan/trial.h t/plan/proofs.c
t_plan_proofs_LDADD = t/plan/libcheck.la
t_plan_bounds_SOURCES = t/tap.h t/plan/trial.h t/plan/bounds.c
t_plan_bounds_LDADD = t/plan/libcheck.la
t_plan_mutants_SOURCES = t/tap.h t/plan/trial.h t/plan/mutants.c
t_plan_mutants_LDADD = t/plan/libcheck.la
t_plan_estimate_SOURCES = t/plan/estimate.c
t_plan_estimate_LDADD = t/plan/libcheck.la
