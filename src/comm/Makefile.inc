# SPDX-License-Identifier: BSD-3-Clause
# A communicator's life.

libnccl_la_SOURCES += \
	src/comm/annex.c \
	src/comm/annex.h \
	src/comm/comm.c \
	src/comm/comm.h \
	src/comm/convene.c \
	src/comm/grow.c \
	src/comm/id.c \
	src/comm/id.h \
	src/comm/init.c \
	src/comm/meet.c \
	src/comm/register.c \
	src/comm/register.h \
	src/comm/split.c \
	src/comm/suspend.c
