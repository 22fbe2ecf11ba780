#!/usr/bin/python3
"""Prints lib/runtimes/ruby/layouts.c, given the `ruby` program of each minor version.

Strings and flags are from its headers. Ruby installs none for the rest, which ruby.rb measures.
"""

import json
import sys
from pathlib import Path

from probe import Values, at, from_headers, output_of, print_table

STRING = "struct RString"


def layout(ruby: str) -> Values:
    script = 'puts RbConfig::CONFIG.values_at("MAJOR", "MINOR", "rubyhdrdir", "rubyarchhdrdir")'
    major, minor, *folders = output_of(ruby, "-e", script).splitlines()
    version = int(major), int(minor)
    fields = {
        "major": major,
        "minor": minor,
        "type_mask": "RUBY_T_MASK",
        "type_string": "RUBY_T_STRING",
        "type_array": "RUBY_T_ARRAY",
        "type_class": "RUBY_T_CLASS",
        "type_module": "RUBY_T_MODULE",
        "flag_singleton": "RUBY_FL_SINGLETON",
        "flag_text_apart": "RSTRING_NOEMBED",
        "string_length": at(STRING, "len" if version >= (3, 3) else "as.heap.len"),
        "string_pointer": at(STRING, "as.heap.ptr"),
        "string_text": at(STRING, "as.embed.ary"),
    }
    if version == (3, 1):
        fields["short_length_mask"] = "RSTRING_EMBED_LEN_MASK"
    values = from_headers("#include <ruby.h>", [f"-I{folder}" for folder in folders], fields)
    measured: Values = json.loads(output_of(ruby, Path(__file__).with_suffix(".rb")))
    return values | measured


def main() -> None:
    rows = [layout(ruby) for ruby in sys.argv[1:]]
    print_table("ruby", sorted(rows, key=lambda row: (row["major"], row["minor"])))


main()
