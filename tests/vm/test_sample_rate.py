"""By default the kernel's limit equals that of -F, so only a guest can have a lower one."""

LIMIT = "/proc/sys/kernel/perf_event_max_sample_rate"


def test_a_rate_above_the_kernels_limit_is_explained(scene):
    scene.run(
        f"""
        usual=$(cat {LIMIT})
        echo 1000 >{LIMIT}
        status=0
        tracectl record -e memory -F 2000 -- true 2>said || status=$?
        echo "$usual" >{LIMIT}
        echo $status >status
        """
    )
    assert (scene / "status").read_text() == "1\n"
    assert "kernel.perf_event_max_sample_rate" in (scene / "said").read_text()
