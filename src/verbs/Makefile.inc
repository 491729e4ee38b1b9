# SPDX-License-Identifier: BSD-3-Clause
# The RDMA link.

libnccl_la_SOURCES += src/span/fabric.h
