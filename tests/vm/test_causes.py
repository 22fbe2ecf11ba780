"""The corpus's scenarios that need a cgroup's limits, swap, a slow disk or an older kernel."""

import re
import shutil
from pathlib import Path

import pytest
from support.corpus import Case
from support.harness import dump, need, report, run

# The limits in these scenarios are sized for this kernel under emulation.
one_kernel = pytest.mark.kernels("6.1")
PROGRAMS = ("redis-server", "redis-cli", "nginx")
CONTAINER = "docker-" + "5e" * 32 + ".scope"

# serve OPTION...: starts redis, as $target, in the cgroup $group, which has no limits yet.
PRELUDE = f"""
export LD_LIBRARY_PATH=/opt/servers PATH=$PATH:/opt/servers
parent=/sys/fs/cgroup/limits-$RANDOM
group=$parent/{CONTAINER}
echo +cpu +memory +io >/sys/fs/cgroup/cgroup.subtree_control
mkdir -p $group
echo +cpu +memory +io >$parent/cgroup.subtree_control
disk=$(cat "/sys/dev/block/$(mountpoint -d /)/../dev")
ask() {{ redis-cli -s socket "$@" >/dev/null; }}
serve() {{
    (echo $BASHPID >$group/cgroup.procs
     exec redis-server --port 0 --unixsocket socket --save '' --enable-debug-command yes "$@"
    ) >/dev/null 2>&1 &
    target=$!
    await test -S socket
}}
end() {{ kill -KILL $target; wait $target || true; }}
"""


@pytest.fixture
def play(guest, scene):
    """Runs a script that has the host's redis and nginx, and gives the case of its trace."""
    need(*PROGRAMS)
    if guest.run("test -d /opt/servers", status=None).returncode:
        programs = [shutil.which(name) for name in PROGRAMS]
        libraries = set(re.findall(r"=> (\S+)", run("ldd", *programs).stdout))
        (copies := scene / "servers").mkdir()
        for path in (*programs, *libraries):
            shutil.copy(path, copies)
        guest.put("/opt", copies)

    def played(script):
        scene.run(PRELUDE + script)
        return Case(scene.directory)

    return played


def counter(case, name, key):
    return int(dict(map(str.split, (case.directory / name).read_text().splitlines()))[key])


def throttled_ns(case, tid):
    rows = report(case.trace, "waits", "--by", "reason", "--tid", tid)["rows"]
    return sum(row["total_ns"] for row in rows if row["reason"] == "throttled")


def test_a_parents_cpu_quota_throttles_redis_in_a_container(play):
    case = play(
        """
        serve; ask debug populate 20000
        echo 90000 100000 >$group/cpu.max
        record -p $target
        echo 10000 100000 >$parent/cpu.max
        ask -r 4 keys '*9*9*9*9*9*9*x'
        echo max >$parent/cpu.max
        interrupt; cp $parent/cpu.stat .; end
        """
    )
    first = case.expect("throttled", "container 5e5e5e5e5e5e", "0.1 CPUs", absent=[CONTAINER])
    assert "cgroup /limits-" in first["text"]
    # The kernel counts by CPU: also one that stays throttled after the thread has left it, but only
    # once where jemalloc's thread waits too. So the main thread alone is compared.
    kernels_ns = 1000 * counter(case, "cpu.stat", "throttled_usec")
    (pid,) = {event["pid"] for event in dump(case.trace, "--kind", "throttle")}
    assert kernels_ns / 3 < throttled_ns(case, pid) <= 1.01 * kernels_ns


@one_kernel
def test_redis_below_its_limits_is_healthy(play):
    case = play(
        """
        serve
        echo 900000 1000000 >$group/cpu.max; echo 200M >$group/memory.max
        record -p $target; ask -r 20 -i 0.05 incr n; interrupt; end
        """
    )
    assert {finding["kind"] for finding in case.findings()} <= {"cpu_contention"}
    assert not dump(case.trace, "--kind", "throttle,reclaim,oom_kill")


@one_kernel
def test_redis_syncs_to_a_slow_disk(play):
    case = play(
        """
        serve --appendonly yes --appendfsync always
        echo "$disk wiops=10" >$group/io.max
        record -p $target; ask -r 15 incr n; interrupt; end
        """
    )
    case.expect("disk", "to sync", "appendonly.aof")


@one_kernel
def test_nginx_reads_a_video_from_a_slow_disk_and_a_logo_from_the_cache(play):
    case = play(
        """
        mkdir www; head -c 2M /dev/zero >www/video.mp4; echo logo >www/logo.png; sync
        paths=$(printf '%s_temp_path /tmp/nginx; ' client_body proxy fastcgi uwsgi scgi)
        echo "daemon off; master_process off; pid $PWD/pid; events {} http { $paths access_log off;
              server { listen 127.0.0.1:8080; root $PWD/www; directio 1m; } }" >nginx.conf
        (echo $BASHPID >$group/cgroup.procs; exec nginx -e stderr -c $PWD/nginx.conf) &
        target=$!
        await test -s pid
        fetch() { { echo -e "GET /$1\\r" >&3; cat <&3 >/dev/null; } 3<>/dev/tcp/127.0.0.1/8080; }
        fetch logo.png
        echo "$disk riops=25" >$group/io.max
        record -p $target
        for name in logo.png logo.png video.mp4 logo.png logo.png; do fetch $name; done
        interrupt; end; rm -r www
        """
    )
    case.expect("disk", "to read", "video.mp4", absent=["logo.png"])


@one_kernel
def test_redis_faults_its_own_program_in_from_a_slow_disk(play):
    case = play(
        """
        cp /opt/servers/redis-server cold; sync; dd if=cold iflag=nocache count=0 status=none
        readahead=/sys/class/bdi/$disk/read_ahead_kb
        usual=$(<$readahead); echo 0 >$readahead
        echo "$disk riops=25" >$group/io.max
        tracectl record -- sh -c "echo \\$\\$ >$group/cgroup.procs; exec ./cold --version"
        echo $usual >$readahead; rm cold
        """
    )
    case.expect("disk", "page faults", "/cold")


@one_kernel
def test_redis_swaps(play):
    case = play(
        """
        dd if=/dev/zero of=/swap bs=1M count=64 status=none
        chmod 600 /swap; mkswap -q /swap; swapon /swap
        serve; ask debug populate 4000 key 4000
        echo 8M >$group/memory.max
        echo "$disk riops=300" >$group/io.max
        record -p $target; ask debug digest; interrupt; end
        swapoff /swap; rm /swap
        """
    )
    case.expect("memory_pressure", "waiting for swap", CONTAINER, "8.00 MiB")


@one_kernel
def test_redis_is_held_at_its_high_mark(play):
    case = play(
        """
        serve
        echo $(($(<$group/memory.current) + 2000000)) >$group/memory.high
        record -p $target
        timeout 4 redis-cli -s socket debug populate 4000 key 4000 || true
        interrupt; end
        """
    )
    case.expect("memory_pressure", "held back", CONTAINER)


def test_redis_is_killed_at_its_limit(play):
    case = play(
        """
        serve
        echo 16M >$group/memory.max
        record -p $target
        ask debug populate 20000 key 4000 || true
        recorded; wait $target || true
        cp $group/memory.events .
        """
    )
    case.expect("memory_pressure", "OOM killer", "redis-server", CONTAINER, "16.0 MiB")
    assert len(dump(case.trace, "--kind", "oom_kill")) == counter(case, "memory.events", "oom_kill")


def test_holders_of_locks_are_found_in_each_kernels_layout(play):
    case = play(
        r"""
        range='open F, "+>>range"; $lock = pack "ssx4qqix4", F_WRLCK, 0, 5, 5, 0;
               fcntl F, F_SETLKW, $lock; sleep shift'
        listed() { (($(wc -l </proc/locks) >= $1)); }
        locks=$(wc -l </proc/locks)
        flock -F whole sleep 1000 & first=$!
        perl -MFcntl -e "$range" 1000 & second=$!
        await listed $((locks + 2))
        flock -F whole true & early=$!
        perl -MFcntl -e "$range" 0 & early+=,$!
        await listed $((locks + 4))
        (await test -e go; flock -F whole true & perl -MFcntl -e "$range" 0; wait) & late=$!
        record -p $early,$late
        touch go; await listed $((locks + 6)); sleep 1
        kill $first $second; recorded
        echo "flock $first"$'\n'"POSIX $second" >holders
        """
    )
    rows = report(case.trace, "waits", "--by", "reason")["rows"]
    for word, file in (("flock", "whole"), ("POSIX", "range")):
        found = [(Path(row["on"]).name, row["by_pid"]) for row in rows if word in row["reason"]]
        assert found == 2 * [(file, counter(case, "holders", word))]


def test_a_full_accept_queue_is_seen_from_both_ends(play):
    case = play(
        r"""
        tracectl record -- perl -MIO::Socket::INET -e '
            $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:8081", Listen => 1);
            sub dial { IO::Socket::INET->new("127.0.0.1:8081") }
            dial; $server->accept;
            @waiting = (dial, dial);
            fork or do { dial; exit };
            sleep 2; $server->accept; wait'
        """
    )
    rows = {row["reason"]: row for row in report(case.trace, "waits", "--by", "reason")["rows"]}
    retransmits, queue = rows["SYN retransmit"], rows["accept queue"]
    assert retransmits["on"] == "127.0.0.1:8081" and retransmits["total_ns"] >= 2e9
    # Each attempt but the last was dropped.
    assert queue["drops"] == retransmits["count"]
