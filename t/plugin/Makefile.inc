# SPDX-License-Identifier: BSD-3-Clause
# The strict plugin, as a library for each version, and the tests that load it.

check_LTLIBRARIES += t/plugin/libstrict.la
t_plugin_libstrict_la_SOURCES = t/plugin/net.c t/plugin/request.c t/plugin/strict.h \
	t/plugin/switch.c t/plugin/world.c t/cuda/rdma.h
t_plugin_libstrict_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
t_plugin_libstrict_la_LIBADD = libtutti-fold.la

STRICT_LDFLAGS = $(AM_LDFLAGS) -module -avoid-version -shared -rpath /nowhere

check_LTLIBRARIES += t/plugin/libnccl-net-strict7.la
t_plugin_libnccl_net_strict7_la_SOURCES = t/plugin/tables.c
t_plugin_libnccl_net_strict7_la_CPPFLAGS = $(AM_CPPFLAGS) -DABI=7 -DOLDER=6
t_plugin_libnccl_net_strict7_la_LDFLAGS = $(STRICT_LDFLAGS)
t_plugin_libnccl_net_strict7_la_LIBADD = t/plugin/libstrict.la

check_LTLIBRARIES += t/plugin/libnccl-net-strict8.la
t_plugin_libnccl_net_strict8_la_SOURCES = t/plugin/tables.c
t_plugin_libnccl_net_strict8_la_CPPFLAGS = $(AM_CPPFLAGS) -DABI=8 -DOLDER=7
t_plugin_libnccl_net_strict8_la_LDFLAGS = $(STRICT_LDFLAGS)
t_plugin_libnccl_net_strict8_la_LIBADD = t/plugin/libstrict.la

check_LTLIBRARIES += t/plugin/libnccl-net-strict9.la
t_plugin_libnccl_net_strict9_la_SOURCES = t/plugin/tables.c
t_plugin_libnccl_net_strict9_la_CPPFLAGS = $(AM_CPPFLAGS) -DABI=9 -DOLDER=8
t_plugin_libnccl_net_strict9_la_LDFLAGS = $(STRICT_LDFLAGS)
t_plugin_libnccl_net_strict9_la_LIBADD = t/plugin/libstrict.la

check_LTLIBRARIES += t/plugin/libnccl-net-strict10.la
t_plugin_libnccl_net_strict10_la_SOURCES = t/plugin/tables.c
t_plugin_libnccl_net_strict10_la_CPPFLAGS = $(AM_CPPFLAGS) -DABI=10 -DOLDER=9
t_plugin_libnccl_net_strict10_la_LDFLAGS = $(STRICT_LDFLAGS)
t_plugin_libnccl_net_strict10_la_LIBADD = t/plugin/libstrict.la

check_LTLIBRARIES += t/plugin/libnccl-net-strict11.la
t_plugin_libnccl_net_strict11_la_SOURCES = t/plugin/tables.c
t_plugin_libnccl_net_strict11_la_CPPFLAGS = $(AM_CPPFLAGS) -DABI=11 -DOLDER=10
t_plugin_libnccl_net_strict11_la_LDFLAGS = $(STRICT_LDFLAGS)
t_plugin_libnccl_net_strict11_la_LIBADD = t/plugin/libstrict.la

check_LTLIBRARIES += t/plugin/libnccl-net-strict12.la
t_plugin_libnccl_net_strict12_la_SOURCES = t/plugin/tables.c
t_plugin_libnccl_net_strict12_la_CPPFLAGS = $(AM_CPPFLAGS) -DABI=12 -DOLDER=11
t_plugin_libnccl_net_strict12_la_LDFLAGS = $(STRICT_LDFLAGS)
t_plugin_libnccl_net_strict12_la_LIBADD = t/plugin/libstrict.la

PLUGIN_TESTS = t/plugin/choice.t t/plugin/suite.t t/plugin/collnet.t
TESTS += t/plugin/choice.t t/plugin/suite.t
ASAN_TESTS += t/plugin/collnet.t
EXTRA_DIST += $(PLUGIN_TESTS) t/plugin/common.sh t/plugin/README.md
