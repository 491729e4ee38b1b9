# The conformance suite, and the scripts that run it on each back end.

check_PROGRAMS += t/suite/suite
t_suite_suite_SOURCES = t/tap.h t/suite/suite.h t/suite/main.c t/suite/world.h t/suite/world.c \
	t/suite/crew.c t/suite/team.c t/suite/verdict.c t/suite/backend-host.c \
	t/suite/reference.h t/suite/reference.c t/suite/batch.h t/suite/batch.c t/suite/op.c \
	t/suite/issue.c t/suite/collectives.c t/suite/arithmetic.c t/suite/groups.c t/suite/random.c
t_suite_suite_LDADD = libnccl.la -lm
t_suite_suite_LDFLAGS = -no-install

if HAVE_CUDA
t_suite_suite_SOURCES += t/suite/gpu.h t/suite/backend-gpu.c
t_suite_suite_LDADD += libtutti-driver.la
endif
