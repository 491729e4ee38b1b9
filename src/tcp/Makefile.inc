# SPDX-License-Identifier: BSD-3-Clause
# The TCP link.

libnccl_la_SOURCES += \
	src/tcp/backlog.c \
	src/tcp/hub.c \
	src/tcp/hub.h \
	src/tcp/intake.c \
	src/tcp/landing.c \
	src/tcp/lane.c \
	src/tcp/link.c \
	src/tcp/outlet.c \
	src/tcp/path.c \
	src/tcp/peer.c \
	src/tcp/splice.c \
	src/tcp/tcp.h
