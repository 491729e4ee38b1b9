# SPDX-License-Identifier: BSD-3-Clause
# Unit tests of the element conversions and the host's reductions.

FOLD_TESTS = t/fold/element t/fold/fold
check_PROGRAMS += $(FOLD_TESTS)
TESTS += $(FOLD_TESTS)
ASAN_TESTS += $(FOLD_TESTS)

t_fold_element_SOURCES = t/tap.h t/fold/element.c t/fold/reference.c t/fold/reference.h
t_fold_element_LDADD = -lm

t_fold_fold_SOURCES = t/tap.h t/fold/fold.c t/fold/reference.c t/fold/reference.h \
	t/fold/trial.c t/fold/trial.h
t_fold_fold_LDADD = libtutti-fold.la -lm
