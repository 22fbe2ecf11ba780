"""make check-ports: other releases of Debian, other compilers, and the newest libbpf."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support.harness import BUILD, ROOT, need, needs_root, run, workload
from support.tarball import Container, assert_every_source_works

pytestmark = needs_root

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("PORTS_CACHE", BUILD / "ports")).resolve()
MAKE = "make", f"-j{os.cpu_count()}", "-k", *os.environ.get("PORTS_FLAGS", "").split()
MULTIARCH = f"{os.uname().machine}-linux-gnu"

# The kernel's source has the newest libbpf, months before a distribution packages it.
NEWEST_LIBBPF = """
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' | sed -n 1p)
echo "deb $mirror trixie-backports main" >/etc/apt/sources.list.d/backports.list
apt-get -qq update
apt-get -qq install -y --no-install-recommends xz-utils
rm -rf /opt/newest && mkdir /opt/newest && cd /opt/newest
source=$(apt-cache depends linux-source/trixie-backports | sed -n 's/.*Depends: //p')
apt-get -qq download "$source" bpftool/trixie-backports
dpkg-deb -x bpftool_*.deb .
dpkg-deb --fsys-tarfile linux-source*.deb | tar -xO --wildcards '*/linux-source*.tar.xz' |
    tar -xJ --strip-components=1 --wildcards '*/tools/'{lib,include,build,scripts,arch} \
        '*/scripts/bpf_doc.py'
make -s -j2 -C tools/lib/bpf EXTRA_CFLAGS=-O0 prefix=/opt/newest libdir=/opt/newest/lib install
"""


def debian(suite):
    """A root that had only apt and make when it was made."""
    if not (CACHE / suite).exists():
        run(HERE / "make-root", suite, CACHE / suite)
    return CACHE / suite


def inside(root, *argv):
    return run(HERE / "enter", root, *argv)


def debian_13_with(*packages):
    root = debian("trixie")
    inside(root, "scripts/install-packages", "build")
    inside(root, "apt-get", "-qq", "install", "-y", "--no-install-recommends", *packages)
    shutil.copy(workload("scripted"), root)
    return root


def assert_records(tracectl, scripted):
    """tracectl() runs the build in question."""
    trace = f"{scripted}.trc"
    tracectl("record", "-o", trace, "--", scripted, "calls=42", "burn=200")
    rows = json.loads(tracectl("report", "syscalls", "--json", "-i", trace).stdout)["rows"]
    assert {row["name"]: row["calls"] for row in rows}["getppid"] == 42
    assert "burn" in tracectl("report", "flat", "-i", trace).stdout
    assert_every_source_works(tracectl("doctor", "--json", status=None))


def assert_builds_inside(root, build, *settings):
    inside(root, *MAKE, "WERROR=1", f"BUILD={build}", *settings)
    argv = HERE / "enter", root, f"{build}/tracectl"
    assert_records(lambda *args, **kwargs: run(*argv, *args, **kwargs), "/scripted")


@pytest.mark.parametrize("suite", ["bookworm", "trixie"])
def test_make_demo(suite):
    shown = inside(debian(suite), *MAKE, "demo").stdout
    assert "words contain ABC" in shown and "sqlite3VdbeExec" in shown


@pytest.mark.parametrize("suite", ["bookworm", "trixie"])
def test_make_check(suite):
    done = run(HERE / "enter", debian(suite), *MAKE, "check", status=None)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-1000:]


@pytest.mark.parametrize("compiler", ["gcc-13", "gcc-14", "clang-19", "clang-22"])
def test_debians_compiler(compiler):
    clang = compiler if "clang" in compiler else "clang"
    root = debian_13_with(compiler)
    assert_builds_inside(root, f"/build-{compiler}", f"CC={compiler}", f"CLANG={clang}")


@pytest.mark.parametrize("version", [15, 16])
def test_conda_forges_gcc(version, tmp_path):
    need("micromamba")
    prefix, build = CACHE / f"gcc{version}", CACHE / f"build-gcc{version}"
    if not prefix.exists():
        channel = "--override-channels", "-c", "conda-forge"
        run("micromamba", "create", "-qy", "-p", prefix, *channel, f"gcc_impl_linux-64={version}")
    (gcc,) = prefix.glob("bin/*-conda-linux-gnu-gcc")
    cc = f"{gcc} --sysroot=/ -B/usr/lib/{MULTIARCH} -idirafter /usr/include/{MULTIARCH}"
    link = f"-L/usr/lib/{MULTIARCH} -Wl,-rpath-link=/usr/lib/{MULTIARCH}"
    bare = {"PATH": os.environ["PATH"]}
    run(*MAKE, "WERROR=1", f"BUILD={build}", f"CC={cc}", f"LDFLAGS={link}", cwd=ROOT, env=bare)
    scripted = shutil.copy(workload("scripted"), tmp_path)
    assert_records(lambda *args, **kwargs: run(build / "tracectl", *args, **kwargs), scripted)


def test_newest_libbpf():
    root = debian_13_with()
    if not (root / "opt/newest/lib/libbpf.so").exists():
        inside(root, "bash", "-ec", NEWEST_LIBBPF)
    assert_builds_inside(
        root,
        "/build-libbpf",
        "BPFTOOL=/opt/newest/usr/sbin/bpftool",
        "CPATH=/opt/newest/include",
        "LDFLAGS=-L/opt/newest/lib -Wl,-rpath=/opt/newest/lib",
    )
    assert "/opt/newest/lib/libbpf" in inside(root, "ldd", "/build-libbpf/tracerd").stdout


def test_tarball_on_debian_11():
    container = Container(debian("bullseye"))
    container.check_a_process_of_the_hosts()
    container.check_the_heap_of_its_own_program()
    container.check_every_source()
