"""`make install`, away from the checkout."""

import json
import os

from support.harness import BUILD, ROOT, needs_root, run, workload


def make(*words):
    environment = {name: value for name, value in os.environ.items() if "MAKE" not in name}
    return run("make", "-C", ROOT, f"BUILD={os.path.relpath(BUILD, ROOT)}", *words, env=environment)


def files(directory):
    return {str(p.relative_to(directory)) for p in directory.rglob("*") if not p.is_dir()}


@needs_root
def test_installed_programs_find_their_helpers_even_when_moved(tmp_path):
    make("install", f"PREFIX={tmp_path / 'first place'}")
    tracectl = (tmp_path / "first place").rename(tmp_path / "moved") / "bin/tracectl"

    def rows(view, *options):
        run(tracectl, "record", *options, cwd=tmp_path)
        return json.loads(run(tracectl, "report", view, "--json", cwd=tmp_path).stdout)["rows"]

    calls = rows("syscalls", "--", workload("scripted"), "calls=321")
    assert {row["name"]: row["calls"] for row in calls}["getppid"] == 321
    assert rows("heap", "-e", "heap", "--heap-interval", 1, "--", "ls", "/")
    functions = rows("insn", "-e", "insn", "--", workload("scripted"), "sort=5")
    assert "compare" in {row["function"] for row in functions}


def test_program_builds_against_the_installed_library(tmp_path):
    prefix = tmp_path / "prefix"
    make("install", f"PREFIX={prefix}")
    (tmp_path / "main.c").write_text(
        "#include <stdio.h>\n#include <tracer.h>\nint main(void) { struct tracer_reader *reader;"
        ' puts(tracer_error_message(tracer_reader_open("absent.trc", &reader))); }\n'
    )
    paths = {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig", "LD_LIBRARY_PATH": f"{prefix}/lib"}
    environment = {**os.environ, **paths}
    flags = run("pkg-config", "--cflags", "--libs", "tracer", env=environment).stdout.split()
    run("cc", "main.c", *flags, cwd=tmp_path)
    assert "absent.trc" in run("./a.out", cwd=tmp_path, env=environment).stdout


def test_staged_install_keeps_the_configuration_and_uninstalls(tmp_path):
    make("install", f"DESTDIR={tmp_path}", "PREFIX=/opt/t")
    unit = (tmp_path / "opt/t/lib/systemd/system/tracer.service").read_text()
    assert "ExecStart=/opt/t/sbin/tracerd\n" in unit and str(tmp_path) not in unit
    config = tmp_path / "etc/tracer/tracer.conf"
    run(tmp_path / "opt/t/sbin/tracerd", "--check-config", "--config", config)

    help_text = run(tmp_path / "opt/t/bin/tracectl", "--help").stdout
    commands = [
        row.split()[0] for row in help_text.split("Commands:\n")[1].split("\n\n")[0].split("\n")
    ]
    pages = {f"opt/t/share/man/man1/tracectl-{command}.1" for command in commands}
    assert len(pages) > 5 and not pages - files(tmp_path)

    config.write_text("# mine\n")
    make("install", f"DESTDIR={tmp_path}", "PREFIX=/opt/t")
    make("uninstall", f"DESTDIR={tmp_path}", "PREFIX=/opt/t")
    assert files(tmp_path) == {"etc/tracer/tracer.conf"} and config.read_text() == "# mine\n"


def test_sample_configuration_is_valid_with_every_setting_on(tmp_path):
    lines = (ROOT / "packaging/tracer.conf").read_text().replace("= tracer\n", "= root\n")
    config = tmp_path / "tracer.conf"
    config.write_text("\n".join(line.lstrip("#") for line in lines.split("\n") if line[:2] != "# "))
    assert "[recording web]\n" in config.read_text()
    run(BUILD / "tracerd", "--check-config", "--config", config)
