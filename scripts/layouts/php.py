#!/usr/bin/python3
"""Prints lib/runtimes/php/layouts.c, given the folder with main/php.h of each minor version.

Those that scripts/runtimes/php lacks are in Debian's php8.2-dev and php8.4-dev.
"""

import sys

from probe import at, from_headers, print_table

FIELDS = {
    "minor": "PHP_MINOR_VERSION",
    "current_frame": at("zend_executor_globals", "current_execute_data"),
    "frame_instruction": at("zend_execute_data", "opline"),
    "frame_function": at("zend_execute_data", "func"),
    "frame_flags": at("zend_execute_data", "This.u1.type_info"),
    "frame_object": at("zend_execute_data", "This.value"),
    "frame_previous": at("zend_execute_data", "prev_execute_data"),
    "flag_is_entry": "ZEND_CALL_TOP",
    "generator_frame": at("zend_generator", "execute_data"),
    "generator_delegate": at("zend_generator", "node.parent"),
    "generator_placeholder": at("zend_generator", "execute_fake"),
    "type_built_in": "ZEND_INTERNAL_FUNCTION",
    "function_name": at("zend_function", "common.function_name"),
    "function_class": at("zend_function", "common.scope"),
    "function_file": at("zend_op_array", "filename"),
    "function_instructions": at("zend_op_array", "opcodes"),
    "function_instruction_count": at("zend_op_array", "last"),
    "instruction_size": "sizeof(zend_op)",
    "instruction_line": at("zend_op", "lineno"),
    "class_name": at("zend_class_entry", "name"),
    "type_mask": "GC_TYPE_MASK",
    "type_string": "IS_STRING",
    "string_type": at("zend_string", "gc.u.type_info"),
    "string_hash": at("zend_string", "h"),
    "string_length": at("zend_string", "len"),
    "string_text": at("zend_string", "val"),
}


def main() -> None:
    rows = [
        from_headers(
            "#include <main/php.h>\n#include <Zend/zend_generators.h>",
            [f"-I{folder}/{part}" for part in ("", "main", "Zend", "TSRM")] + ["-D_GNU_SOURCE"],
            FIELDS,
        )
        for folder in sys.argv[1:]
    ]
    print_table("php", sorted(rows, key=lambda row: row["minor"]))


main()
