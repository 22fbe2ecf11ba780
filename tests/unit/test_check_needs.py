"""What the build says on a machine that lacks something."""

import os

import pytest
from support.harness import ROOT, run

SYSTEMS = {
    "ID=debian": "apt-get install bpftool libbpf-dev",
    "ID=ubuntu\nID_LIKE=debian": "apt-get install linux-tools-generic libbpf-dev",
    "ID=fedora": "dnf install bpftool libbpf-devel",
    'ID="rocky"\nID_LIKE="rhel centos fedora"': "dnf install bpftool libbpf-devel",
    'ID="opensuse-leap"\nID_LIKE="suse opensuse"': "zypper install bpftool libbpf-devel",
    "ID=arch": "pacman -S bpf libbpf",
    "ID=gentoo": "Debian calls the packages: bpftool libbpf-dev",
}


def make(tmp_path, system, *settings):
    (tmp_path / "os-release").write_text(system)
    environment = {
        "PATH": os.environ["PATH"],
        "OS_RELEASE": tmp_path / "os-release",
        "PKG_CONFIG_PATH": tmp_path,
    }
    argv = "make", "-k", "-C", ROOT, f"BUILD={tmp_path}/build", *settings
    said = run(*argv, env=environment, status=2).stderr
    assert not list(tmp_path.rglob("*.o"))
    return said


@pytest.mark.parametrize("system", SYSTEMS)
def test_missing_program_and_old_library_in_the_systems_words(tmp_path, system):
    (tmp_path / "libbpf.pc").write_text("Name: libbpf\nDescription: old\nVersion: 0.5.0\n")
    said = make(tmp_path, system, "BPFTOOL=false", "CC=true")
    assert SYSTEMS[system] + "\n" in said and "1.1 or later" in said


def test_missing_headers(tmp_path):
    said = make(tmp_path, "ID=fedora", "CPPFLAGS=-nostdinc")
    assert "  libiberty/demangle.h\n" in said and " binutils-devel " in said


def test_names_are_of_packages_that_debian_installs():
    lines = (ROOT / "scripts/packages/names").read_text().splitlines()
    rows = [line.split() for line in lines if line[0] != "#"]
    installed = (ROOT / "scripts/packages/build").read_text().replace("|", " ").split()
    assert {len(row) for row in rows} == {5}
    assert {row[1] for row in rows} - {*installed} == {"libc6-dev"}
