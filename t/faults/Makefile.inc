# SPDX-License-Identifier: BSD-3-Clause
# Faults that are brought about on purpose.

t_suite_suite_SOURCES += t/suite/failure.h t/suite/campaign.c t/suite/processes.c

check_LTLIBRARIES += t/faults/saboteur.la
t_faults_saboteur_la_SOURCES = t/faults/saboteur.c t/faults/saboteur.h
t_faults_saboteur_la_LDFLAGS = $(AM_LDFLAGS) -module -avoid-version -shared -rpath /nowhere
t_faults_saboteur_la_LIBADD = -ldl
