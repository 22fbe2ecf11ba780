"""One arm64 guest for each page size, with the .deb installed. Traces are read here, on x86-64."""

from pathlib import Path

import guest as vm
import pytest
from support.harness import BUILD

CROSS = BUILD / "arm64"
WORKLOADS = "scripted stack_shapes call_shapes heap_ledger heap_ledger_static".split()


@pytest.fixture(
    scope="session",
    params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in vm.ARM64_KERNELS],
)
def guest(request):
    with vm.boot(request.param, timeout=900) as booted:
        booted.put(
            "/opt/tests",
            *CROSS.glob("deb/tracer_*.deb"),
            *CROSS.glob("deb/libtracer0_*.deb"),
            *(CROSS / "tests/workloads" / name for name in WORKLOADS),
            *Path(__file__).with_name("programs").iterdir(),
            Path(__file__).parents[1] / "steps.bash",
        )
        booted.run(vm.SET_UP)
        yield booted


@pytest.fixture(scope="session")
def gcc():
    return vm.CACHE.resolve() / "arm64/sysroot/cross/bin/gcc"
