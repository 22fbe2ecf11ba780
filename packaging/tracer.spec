# `make rpm` fills in the version, and the build's needs from scripts/packages/names.
Name:           tracer
Version:        @VERSION@
Release:        1%{?dist}
Summary:        Tracing daemon and its command-line client
License:        MIT AND (MIT OR GPL-2.0-only) AND GPL-2.0-or-later
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64

%if 0%{?suse_version}
BuildRequires:  @SUSE_NEEDS@
%else
BuildRequires:  @FEDORA_NEEDS@
%endif
BuildRequires:  systemd-rpm-macros
Requires:       libtracer%{?_isa} = %{version}-%{release}
Requires:       /usr/bin/kill
Recommends:     libpfm

# The tables of commands and sources are linker sections, whose order link-time optimisation changes.
%global _lto_cflags %{nil}

%description
Tracer records what running programs do: CPU samples with whole stacks, system
calls, scheduling, page faults, the heap and exact instructions. This package
holds the service, tracerd, and the client, tracectl. Members of the group
tracer may record their own processes.

%package -n libtracer
Summary:        Library that reads Tracer's trace files
License:        MIT

%description -n libtracer
libtracer iterates over the events of a trace in time order, seeks, filters and
resolves names.

%package -n libtracer-devel
Summary:        Development files for libtracer
License:        MIT
Requires:       libtracer%{?_isa} = %{version}-%{release}

%description -n libtracer-devel
The headers, the pkg-config file and the manual for programs that read traces.

%prep
%setup -q

%build
%{?set_build_flags}
%make_build

%install
%make_install PREFIX=%{_prefix} LIBDIR=%{_libdir} SBINDIR=%{_sbindir} \
    ZSHDIR=%{_datadir}/zsh/site-functions

%post
systemd-sysusers tracer.conf || :
%{?systemd_post:%systemd_post tracer.socket tracer.service}

%preun
%{?systemd_preun:%systemd_preun tracer.socket tracer.service}

%postun
%{?systemd_postun_with_restart:%systemd_postun_with_restart tracer.service}

%files
%license LICENSE
%doc README.md CHANGELOG.md
%dir %{_sysconfdir}/tracer
%config(noreplace) %{_sysconfdir}/tracer/tracer.conf
%{_bindir}/tracectl
%{_sbindir}/tracerd
%{_libdir}/libtracer-preload.so
%{_prefix}/lib/tracer/
%{_prefix}/lib/systemd/system/tracer*
%{_prefix}/lib/sysusers.d/tracer.conf
%{_datadir}/bash-completion/completions/tracectl
%{_datadir}/zsh/site-functions/_tracectl
%{_mandir}/man[1578]/*

%files -n libtracer
%license LICENSE
%{_libdir}/libtracer.so.*

%files -n libtracer-devel
%{_includedir}/tracer*.h
%{_libdir}/libtracer.so
%{_libdir}/pkgconfig/tracer.pc
%{_mandir}/man3/*
