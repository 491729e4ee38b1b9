# SPDX-License-Identifier: BSD-3-Clause
# The RDMA link.

libnccl_la_SOURCES += \
	src/cuda/rdma.h \
	src/span/fabric.c \
	src/span/fabric.h

if HAVE_CUDA
libnccl_la_SOURCES += src/cuda/rdma.c
endif
