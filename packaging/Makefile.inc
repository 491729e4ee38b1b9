# SPDX-License-Identifier: BSD-3-Clause
# Installing the libraries, and what helps users and their builds to find them.

LIBRARY_FILE = libnccl.so.$(NCCL_VERSION)

# libtool cannot install into a folder with a space in its name, and nobody wants its .la file.
install-libLTLIBRARIES: libnccl.la
	$(MKDIR_P) "$(DESTDIR)$(libdir)"
	$(INSTALL_PROGRAM_ENV) $(INSTALL_PROGRAM) .libs/$(LIBRARY_FILE) "$(DESTDIR)$(libdir)"
	ln -sf $(LIBRARY_FILE) "$(DESTDIR)$(libdir)/libnccl.so.2"
	ln -sf libnccl.so.2 "$(DESTDIR)$(libdir)/libnccl.so"

install-binPROGRAMS: $(bin_PROGRAMS)
	$(MKDIR_P) "$(DESTDIR)$(bindir)"
	$(INSTALL_PROGRAM_ENV) $(INSTALL_PROGRAM) src/cmd/tutti \
		"$(DESTDIR)$(bindir)/$$(echo tutti | sed '$(transform)')"

uninstall-libLTLIBRARIES:
	rm -f $(foreach file,$(LIBRARY_FILE) libnccl.so.2 libnccl.so libnccl.a, \
		"$(DESTDIR)$(libdir)/$(file)")

if BUILD_STATIC
staticexecdir = $(libdir)
staticexec_DATA = libnccl_static.a
CLEANFILES += libnccl_static.a libnccl_static.o

STATIC_PARTS = $(filter %.la,$(libnccl_la_LIBADD))
if STATIC_LOADS_HWLOC
noinst_LTLIBRARIES += libtutti-hwloc.la
libtutti_hwloc_la_SOURCES = src/cuda/hwloc_loader.c
libtutti_hwloc_la_CFLAGS = $(AM_CFLAGS) $(HWLOC_CFLAGS)
STATIC_PARTS += libtutti-hwloc.la
endif

# One object with only the public names left global, so that a program may have its own libsodium.
libnccl_static.a: $(libnccl_la_OBJECTS) $(STATIC_PARTS)
	$(AM_V_GEN)$(CC) -r -nostdlib -o libnccl_static.o \
		$(foreach o,$(libnccl_la_OBJECTS),$(dir $o).libs/$(notdir $(o:.lo=.o))) \
		$(foreach a,$(STATIC_PARTS),$(dir $a).libs/$(notdir $(a:.la=.a))) $(STATIC_ARCHIVES)
	$(AM_V_at)$(OBJCOPY) --wildcard -G 'nccl*' -G 'pnccl*' -G 'tutti[A-Z]*' libnccl_static.o
	$(AM_V_at)rm -f $@ && $(AR) crD $@ libnccl_static.o

# The name that -lnccl finds in a static link.
install-exec-hook:
	ln -sf libnccl_static.a "$(DESTDIR)$(libdir)/libnccl.a"
endif

cmakedir = $(libdir)/cmake/NCCL
cmake_DATA = NCCLConfig.cmake NCCLConfigVersion.cmake
CLEANFILES += $(cmake_DATA)

%.cmake: packaging/cmake/%.cmake.in Makefile
	$(AM_V_GEN)sed -e 's|@LEVEL@|$(NCCL_VERSION)|' -e 's|@TUTTI@|$(TUTTI_BUILD_VERSION)|' \
		-e "s|@LIB_TO_INCLUDE@|$$(realpath -ms --relative-to='$(libdir)' '$(includedir)')|" $< >$@

# The manual's pages are the source, since a cross build cannot run the command.
man_MANS = tutti.1 tutti-settings.7
CLEANFILES += $(man_MANS)
MANIFY = $(AWK) -f $(srcdir)/packaging/man/manify.awk -v version=$(VERSION) -v page=$@ \
	-v date=$(RELEASE_DATE)

tutti.1: docs/command.md docs/operating.md packaging/man/manify.awk
	$(AM_V_GEN)$(MANIFY) -v summary='run, time and inspect collective communication' \
		$(filter %.md,$^) >$@.new && mv $@.new $@

tutti-settings.7: docs/settings.md packaging/man/manify.awk
	$(AM_V_GEN)$(MANIFY) -v summary='environment variables and nccl.conf' $< >$@.new && mv $@.new $@

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = packaging/completion/tutti

# What a package's build runs: "make check" is too long for that, and wants more rights.
.PHONY: check-smoke
SMOKE = bench all --device host --launcher none -n 2 -e 64K -i 1 --batches 1
check-smoke: all
	src/cmd/tutti $(SMOKE)

installcheck-local:
	"$(DESTDIR)$(bindir)/$$(echo tutti | sed '$(transform)')" $(SMOKE)

# The same sources give the same tarball.
am__tar = tar --format=ustar --sort=name --owner=0 --group=0 --numeric-owner --mode=u+w,go=u-w \
	--mtime='$(RELEASE_DATE) UTC' -chf - "$$tardir"

PACKAGE_TESTS = t/package/distro.t t/package/downstream.t t/package/symbols.t t/package/recipes.t \
	t/package/release.t t/package/easybuild.t t/package/container.t
TESTS += $(PACKAGE_TESTS)

EXTRA_DIST += debian/changelog debian/control debian/copyright debian/all.overrides \
	debian/command.overrides debian/default.overrides debian/rules debian/source/format \
	rpm/tutti.spec rpm/rpmlint.toml packaging .dockerignore .github/workflows/release.yml t/package
