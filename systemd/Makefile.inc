# SPDX-License-Identifier: BSD-3-Clause
# The monitor's unit, and the journal's catalog.

EXTRA_DIST += systemd/tutti-monitor.service.in systemd/tutti.catalog
CLEANFILES += systemd/tutti-monitor.service

if INSTALL_UNIT
systemdunit_DATA = systemd/tutti-monitor.service
endif
if INSTALL_CATALOG
journalcatalog_DATA = systemd/tutti.catalog
endif

systemd/tutti-monitor.service: systemd/tutti-monitor.service.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(SED) 's|[@]bindir@|$(bindir)|' $< >$@
