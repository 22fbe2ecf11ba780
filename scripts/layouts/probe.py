"""Has the compiler work out offsets, and prints them as a C table."""

import subprocess
import tempfile
from pathlib import Path

# A field of our struct, and the C expression that gives its value.
Fields = dict[str, str]
Values = dict[str, int]


def at(struct: str, member: str) -> str:
    return f"((long)&(({struct} *)0)->{member})"


def output_of(*argv: str | Path) -> str:
    return subprocess.run(argv, check=True, text=True, stdout=subprocess.PIPE).stdout


def from_headers(preamble: str, flags: list[str], fields: Fields) -> Values:
    prints = "".join(f'printf("%ld\\n", (long)({value}));\n' for value in fields.values())
    with tempfile.TemporaryDirectory() as directory:
        source, program = Path(directory) / "probe.c", Path(directory) / "probe"
        source.write_text(f"{preamble}\nint printf(const char *, ...);\nint main() {{ {prints} }}")
        output_of("cc", "-w", "-O1", *flags, source, "-o", program)
        return dict(zip(fields, map(int, output_of(program).split()), strict=True))


def print_table(language: str, rows: list[Values]) -> None:
    lines = [
        f"/* Made by scripts/layouts/{language}.py. Do not edit. */",
        f'#include "runtimes/{language}/layout.h"',
        "",
        "// clang-format off",
        f"const struct {language}_layout {language}_layouts[] = {{",
    ]
    for row in rows:
        lines.append("\t{")
        for item in (f" .{name} = {value}," for name, value in row.items() if value):
            if len((lines[-1] + item).expandtabs()) > 97:
                lines.append("\t ")
            lines[-1] += item
        lines[-1] = lines[-1].removesuffix(",") + " },"
    print("\n".join([*lines, "\t{ 0 },", "};"]))
