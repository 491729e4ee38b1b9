# SPDX-License-Identifier: BSD-3-Clause
# The link over NCCL's plugins.

libnccl_la_SOURCES += \
	src/plugin/abi.h \
	src/plugin/channel.c \
	src/plugin/clerk.c \
	src/plugin/collnet.c \
	src/plugin/collnet.h \
	src/plugin/connect.c \
	src/plugin/edge.c \
	src/plugin/edge.h \
	src/plugin/keys.c \
	src/plugin/library.c \
	src/plugin/library.h \
	src/plugin/link.c \
	src/plugin/parts.h \
	src/plugin/peer.c \
	src/plugin/plugin.c \
	src/plugin/plugin.h \
	src/plugin/traffic.c \
	src/plugin/voice.c
