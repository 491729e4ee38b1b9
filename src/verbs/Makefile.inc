# SPDX-License-Identifier: BSD-3-Clause
# The RDMA link.

libnccl_la_SOURCES += \
	src/cuda/rdma.h \
	src/verbs/survey.c \
	src/verbs/survey.h \
	src/verbs/verbs.h

if HAVE_CUDA
libnccl_la_SOURCES += src/cuda/rdma.c
endif

VERBS_FILES = \
	src/verbs/connect.c \
	src/verbs/detour.c \
	src/verbs/device.c \
	src/verbs/device.h \
	src/verbs/enrol.c \
	src/verbs/gpudirect.c \
	src/verbs/link.c \
	src/verbs/mend.c \
	src/verbs/parts.h \
	src/verbs/peer.c \
	src/verbs/rail.c \
	src/verbs/route.c \
	src/verbs/route.h \
	src/verbs/traffic.c \
	src/verbs/wire.c

if HAVE_VERBS
libnccl_la_CFLAGS += $(VERBS_CFLAGS)
libnccl_la_SOURCES += $(VERBS_FILES)
else
libnccl_la_SOURCES += src/verbs/absent.c
endif
