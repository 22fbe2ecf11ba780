"""One guest for each kernel, with the .deb installed. Traces are read here, on the host."""

from pathlib import Path

import guest as vm
import pytest
from support.harness import BUILD, workload


def pytest_collection_modifyitems(items):
    """Emulation is slow, so a test marked kernels(...) runs on those alone."""

    def is_wanted(item):
        mark = item.get_closest_marker("kernels")
        return not mark or item.callspec.params["guest"] in mark.args

    items[:] = filter(is_wanted, items)


@pytest.fixture(
    scope="session",
    params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in vm.KERNELS],
)
def guest(request):
    with vm.boot(request.param) as booted:
        booted.put(
            "/opt/tests",
            *BUILD.glob("deb/tracer_*.deb"),
            *BUILD.glob("deb/libtracer0_*.deb"),
            workload("scripted"),
            Path(__file__).with_name("steps.bash"),
            *vm.CACHE.glob(f"{request.param}/pt_standin.ko"),
        )
        booted.run(vm.SET_UP)
        yield booted


class Scene:
    """A test's directory in the guest, and its twin here."""

    def __init__(self, guest, directory):
        self.guest, self.directory = guest, directory
        self.remote = f"/srv/{directory.name}"

    def run(self, script, **kwargs):
        """Runs the script with steps.bash at hand, then copies the files that it left."""
        done = self.guest.run(
            f"mkdir -p -m 777 {self.remote}; cd {self.remote}; . /opt/tests/steps.bash\n{script}",
            **kwargs,
        )
        self.guest.get(self.remote, self.directory)
        return done

    def __truediv__(self, name):
        return self.directory / name

    @property
    def trace(self):
        return self / "trace.trc"


@pytest.fixture
def scene(guest, tmp_path):
    yield Scene(guest, tmp_path)
    console = guest.console()
    assert "Call Trace" not in console, console
