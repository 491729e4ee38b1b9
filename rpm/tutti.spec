# SPDX-License-Identifier: BSD-3-Clause
# docs/packaging.md lists the variables that this takes from the environment.

# The names hold CUDA's major version, so that no upgrade can change it.
%global cuda_home %(nvcc=$(readlink -e "$(command -v nvcc || echo /usr/local/cuda/bin/nvcc)"); echo "${CUDA_HOME:-$(dirname "$(dirname "${nvcc:-none/bin/nvcc}")")}")
%global cuda %('%{cuda_home}/bin/nvcc' --version 2>/dev/null | grep -Po 'release \\K[0-9]+[.][0-9]+' || echo none)
%if "%{cuda}" != "none"
%global flavour cuda%(echo %{cuda} | cut -d. -f1)
%global variant cuda%{cuda}
%global cuda_option --with-cuda=%{cuda_home}
%else
%if "%{cuda_home}" != "none"
%{error:CUDA_HOME: '%{cuda_home}' has no working bin/nvcc; name a toolkit, or "none"}
%endif
%global flavour nocuda
%global variant nocuda
%global cuda_option --without-cuda
%endif

%bcond_without check
%bcond_without system_gcc
%global level 2.27.7
%global library libtutti-%{flavour}
%global command tutti-%{flavour}
%global root %{_libdir}/tutti

# A program that needs NCCL must not be satisfied by a library that the loader does not find.
%global __provides_exclude_from ^%{root}/
%global __requires_exclude ^libnccl[.]so
# libnccl_static.a is partly linked, from machine code.
%global _lto_cflags %{nil}
%global _configure ../configure

Name:           tutti
Version:        0.1.0
Release:        1+%{variant}%{getenv:TUTTI_TAG}%{?dist}
Summary:        Collective communication library with the interface of NCCL
License:        BSD-3-Clause
Source0:        tutti-%{version}.tar.xz
ExclusiveArch:  x86_64 aarch64 ppc64le

%if %{with system_gcc}
BuildRequires:  gcc >= 16
%endif
BuildRequires:  gcc-c++ make
BuildRequires:  libsodium-static
BuildRequires:  pkgconfig(hwloc) pkgconfig(jansson) pkgconfig(libibverbs) pkgconfig(libsodium)

%global about %{expand:Tutti replaces NVIDIA's NCCL, over GPU peer access, shared memory, RDMA verbs
and TCP. The same calls also work on host memory.}

%description
%{about}

%package -n %{library}
Summary:        Collective communication library with the interface of NCCL
Recommends:     libibverbs
Provides:       libtutti = %{version}-%{release}
Conflicts:      libtutti

%description -n %{library}
%{about}

This package has the library, in a private folder. It installs beside
NVIDIA's, and only programs that ask for Tutti get it.

%package -n %{library}-devel
Summary:        Development files for Tutti
Requires:       %{library}%{?_isa} = %{version}-%{release}
Provides:       libtutti-devel = %{version}-%{release}
Provides:       libtutti-static = %{version}-%{release}

%description -n %{library}-devel
%{about}

This package has the headers, the static library, and files for pkg-config
and CMake.

%package -n %{command}
Summary:        Command that runs programs on Tutti, and times and inspects them
Requires:       %{library}%{?_isa} = %{version}-%{release}
Provides:       tutti = %{version}-%{release}

%description -n %{command}
%{about}

This package has the manual, the tutti command and the monitor's service.

%package -n %{command}-default
Summary:        Tutti as the NCCL of the system
Requires:       %{library}%{?_isa} = %{version}-%{release}
Provides:       libnccl = %{level}
Provides:       libnccl.so.2()(64bit)
Conflicts:      libnccl

%description -n %{command}-default
%{about}

This package makes Tutti the system's libnccl.so.2, in place of libnccl.
"dnf swap" exchanges the two, either way.

%prep
%setup -q
%{?tutti_licence:cp %{tutti_licence} LICENSE}

%build
if [ -n "$TUTTI_OBJECTS" ]; then cp -a "$TUTTI_OBJECTS" build; else mkdir build; fi
cd build
%configure --libdir=%{root}/lib --includedir=%{_includedir}/tutti %{cuda_option} \
    --with-hwloc --with-jansson --with-verbs --enable-nccl-static $TUTTI_CONFIGURE
%make_build

%install
# Where rpm makes no debug packages, it also strips no shared library.
%if 0%{?_enable_debug_packages}
make -C build DESTDIR=%{buildroot} install
%else
make -C build DESTDIR=%{buildroot} install-strip
%{__strip} %{buildroot}%{root}/lib/tutti/redirect.so
%endif
chmod 755 %{buildroot}%{root}/lib/tutti/redirect.so
gzip -9n %{buildroot}%{_mandir}/man?/*
mkdir -p %{buildroot}%{_libdir}/pkgconfig
ln -s ../tutti/lib/pkgconfig/tutti.pc %{buildroot}%{_libdir}/pkgconfig/tutti.pc
ln -s tutti/lib/libnccl.so.2 %{buildroot}%{_libdir}/libnccl.so.2
# With include/ beside lib/, the private folder serves as NCCL_ROOT.
ln -s ../../include/tutti %{buildroot}%{root}/include

%if %{with check}
%check
make -C build check-smoke
%endif

# In Lua, so that the packages install in a root with no shell. The monitor is off until enabled.
%preun -n %{command} -p <lua>
if tonumber(arg[2]) == 0 and posix.access("/run/systemd/system") then
    os.execute("systemctl --no-reload disable --now tutti-monitor.service")
end

%postun -n %{command} -p <lua>
if tonumber(arg[2]) > 0 and posix.access("/run/systemd/system") then
    os.execute("systemctl daemon-reload; systemctl try-restart tutti-monitor.service")
end

%files -n %{library}
%license LICENSE
%dir %{root}
%dir %{root}/lib
%{root}/lib/libnccl.so.2
%{root}/lib/libnccl.so.%{level}

%files -n %{library}-devel
%doc docs/example.c
%{_includedir}/tutti
%{_libdir}/pkgconfig/tutti.pc
%{root}/include
%{root}/lib/*.a
%{root}/lib/cmake
%{root}/lib/libnccl.so
%{root}/lib/pkgconfig

%files -n %{command}
%doc README.md CHANGELOG.md docs
%{_bindir}/tutti
%{_datadir}/bash-completion
%{_mandir}/man?/tutti*
%{_prefix}/lib/systemd/catalog/tutti.catalog
%{_prefix}/lib/systemd/system/tutti-monitor.service
%{root}/lib/tutti

%files -n %{command}-default
%{_libdir}/libnccl.so.2

%changelog
* Mon Jan 04 2027 The Tutti authors <tutti@example.org> - 0.1.0-1
- First release.
