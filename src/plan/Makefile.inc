# SPDX-License-Identifier: BSD-3-Clause
# Plans: pure functions from calls to steps.

PLAN_FILES = \
	src/plan/batch.c \
	src/plan/batch.h \
	src/plan/builder.h \
	src/plan/call.c \
	src/plan/call.h \
	src/plan/element.h \
	src/plan/emit.c \
	src/plan/emit.h \
	src/plan/image.c \
	src/plan/map.c \
	src/plan/map.h \
	src/plan/pairs.c \
	src/plan/partial.c \
	src/plan/plan.c \
	src/plan/plan.h \
	src/plan/program.c \
	src/plan/program.h \
	src/plan/route.c \
	src/plan/route.h \
	src/plan/steps.c \
	src/plan/steps.h \
	src/plan/store.c \
	src/plan/switch.c \
	src/plan/tree.c \
	src/plan/tree.h
libnccl_la_SOURCES += $(PLAN_FILES)
