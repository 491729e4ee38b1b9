# SPDX-License-Identifier: BSD-3-Clause
# Jobs whose links break. Those over RDMA are among the tests in t/verbs.

check_PROGRAMS += t/links/traffic
t_links_traffic_LDADD = libnccl.la
t_links_traffic_LDFLAGS = -no-install

TESTS += t/links/tcp.t
ASAN_TESTS += t/links/tcp.t
EXTRA_DIST += t/links/tcp.t t/links/common.sh
