#!/usr/bin/python3
"""Prints lib/runtimes/python/layouts.c, given the folder with Python.h of each minor version."""

import re
import sys
from pathlib import Path

from probe import Fields, Values, at, from_headers, print_table

HEADERS = """
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_runtime.h>
#include <internal/pycore_interp.h>
#if PY_MINOR_VERSION >= 10
#include <internal/pycore_moduleobject.h>
#endif
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#include <internal/pycore_dict.h>
#include <internal/pycore_object.h>
#else
/* No header has these two before 3.11. */
struct _dictkeysobject { Py_ssize_t dk_refcnt, dk_size; void *dk_lookup;
                         Py_ssize_t dk_usable, dk_nentries; char dk_indices[]; };
#if PY_MINOR_VERSION == 9
typedef struct { PyObject_HEAD PyObject *md_dict; } PyModuleObject;
#endif
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#endif
#define STATE_BIT(member) ({ PyASCIIObject s = { 0 }; s.state.member = 1; \\
                             __builtin_ctz(*(unsigned *)&s.state); })
"""
RUNTIME, INTERPRETER, THREAD = "_PyRuntimeState", "PyInterpreterState", "PyThreadState"
CODE, GIL, KEYS = "PyCodeObject", "struct _gil_runtime_state", "struct _dictkeysobject"


def common_fields(minor: int) -> Fields:
    frame = "_PyInterpreterFrame" if minor >= 11 else "PyFrameObject"
    position = "instr_ptr" if minor >= 13 else "prev_instr" if minor >= 11 else "f_lasti"
    return {
        "mutex_size": "sizeof(pthread_mutex_t)",
        "runtime_interpreters": at(RUNTIME, "interpreters.head"),
        "interpreter_next": at(INTERPRETER, "next"),
        "interpreter_threads": at(INTERPRETER, "threads.head" if minor >= 11 else "tstate_head"),
        "interpreter_modules": at(INTERPRETER, "imports.modules" if minor >= 12 else "modules"),
        "interpreter_gc": at(INTERPRETER, "gc"),
        "gc_collecting": at("struct _gc_runtime_state", "collecting"),
        "gil": at(INTERPRETER if minor >= 12 else RUNTIME, "ceval.gil"),
        "gil_size": f"sizeof({GIL})",
        "gil_holder": at(GIL, "last_holder"),
        "gil_locked": at(GIL, "locked"),
        "gil_switches": at(GIL, "switch_number"),
        "thread_next": at(THREAD, "next"),
        "thread_interpreter": at(THREAD, "interp"),
        "thread_id": at(THREAD, "thread_id"),
        "thread_frame": at(
            THREAD, "current_frame" if minor >= 13 else "cframe" if minor >= 11 else "frame"
        ),
        "frame_previous": at(frame, "previous" if minor >= 11 else "f_back"),
        "frame_code": at(frame, "f_executable" if minor >= 13 else "f_code"),
        "frame_position": at(frame, position),
        "code_name": at(CODE, "co_qualname" if minor >= 11 else "co_name"),
        "code_short_name": at(CODE, "co_name"),
        "code_file": at(CODE, "co_filename"),
        "code_first_line": at(CODE, "co_firstlineno"),
        "code_lines": at(CODE, "co_linetable" if minor >= 10 else "co_lnotab"),
        "code_size": at(CODE, "co_code_adaptive") if minor >= 11 else f"sizeof({CODE})",
        "object_type": at("PyObject", "ob_type"),
        "object_size": "sizeof(PyObject)",
        "type_name": at("PyTypeObject", "tp_name"),
        "type_size": "sizeof(PyTypeObject)",
        "bytes_data": at("PyBytesObject", "ob_sval"),
        "string_length": at("PyASCIIObject", "length"),
        "string_hash": at("PyASCIIObject", "hash"),
        "string_state": at("PyASCIIObject", "state"),
        "string_kind_bit": "STATE_BIT(kind)",
        "string_compact_bit": "STATE_BIT(compact)",
        "string_ascii_bit": "STATE_BIT(ascii)",
        "string_ascii_data": "sizeof(PyASCIIObject)",
        "string_data": "sizeof(PyCompactUnicodeObject)",
    }


def frame_fields(minor: int, free_threaded: bool) -> Fields:
    frame, fields = "_PyInterpreterFrame", {}
    if minor >= 11:
        fields["frame_owner"] = at(frame, "owner" if minor >= 12 else "is_entry")
        fields["code_first_traceable"] = at(CODE, "_co_firsttraceable")
    if minor >= 12:
        owner = "FRAME_OWNED_BY_INTERPRETER" if minor >= 14 else "FRAME_OWNED_BY_CSTACK"
        fields["owner_is_entry"] = owner
    if minor in (11, 12):
        fields["cframe_frame"] = at("_PyCFrame", "current_frame")
        fields["cframe_previous"] = at("_PyCFrame", "previous")
    if free_threaded and minor >= 14:
        fields["frame_copy_index"] = at(frame, "tlbc_index")
        fields["code_copies"] = at(CODE, "co_tlbc")
        fields["copies_entries"] = at("_PyCodeArray", "entries")
    return fields


def task_fields(minor: int) -> Fields:
    frame = "_PyInterpreterFrame" if minor >= 11 else "PyFrameObject"
    top = {9: "f_stacktop", 10: "f_stackdepth"}.get(minor, "stacktop")
    fields = {
        "module_dict": at("PyModuleObject", "md_dict"),
        "dict_keys": at("PyDictObject", "ma_keys"),
        "dict_values": at("PyDictObject", "ma_values"),
        "keys_count": at(KEYS, "dk_nentries"),
        "keys_indices": at(KEYS, "dk_indices"),
        "keys_size": at(KEYS, "dk_log2_index_bytes" if minor >= 11 else "dk_size"),
        "set_mask": at("PySetObject", "mask"),
        "set_table": at("PySetObject", "table"),
        "weakref_object": at("PyWeakReference", "wr_object"),
        "type_flags": at("PyTypeObject", "tp_flags"),
        "type_basic_size": at("PyTypeObject", "tp_basicsize"),
        "type_dict_offset": at("PyTypeObject", "tp_dictoffset"),
        "generator_frame": at("PyGenObject", "gi_iframe" if minor >= 11 else "gi_frame"),
        "frame_top": at(frame, "stackpointer" if minor >= 14 else top),
        "frame_values": at(frame, "localsplus" if minor >= 11 else "f_valuestack"),
    }
    if minor >= 11:
        fields |= {
            "keys_kind": at(KEYS, "dk_kind"),
            "values_items": at("PyDictValues", "values"),
            "type_keys": at("PyHeapTypeObject", "ht_cached_keys"),
            "flag_managed_dict": "Py_TPFLAGS_MANAGED_DICT",
            "managed_dict": "-3 * sizeof(void *)" if minor == 12 else "MANAGED_DICT_OFFSET",
            "generator_state": at("PyGenObject", "gi_frame_state"),
            "state_executing": "FRAME_EXECUTING",
        }
    if minor >= 13:
        fields["flag_inline_values"] = "Py_TPFLAGS_INLINE_VALUES"
    if minor >= 14:
        fields["thread_size"] = f"sizeof({THREAD})"
        fields["thread_tasks"] = f"{at('_PyThreadStateImpl', 'asyncio_tasks_head')}"
        fields["thread_tasks"] += f" - sizeof({THREAD})"
    return fields


# From 3.13 the interpreter publishes these, and the table has where.
PUBLISHED = {
    "runtime_interpreters": "runtime_state.interpreters_head",
    "interpreter_next": "interpreter_state.next",
    "interpreter_threads": "interpreter_state.threads_head",
    "interpreter_modules": "interpreter_state.imports_modules",
    "interpreter_gc": "interpreter_state.gc",
    "gc_collecting": "gc.collecting",
    "gil": "interpreter_state.ceval_gil",
    "thread_size": "thread_state.size",
    "thread_next": "thread_state.next",
    "thread_interpreter": "thread_state.interp",
    "thread_id": "thread_state.thread_id",
    "thread_frame": "thread_state.current_frame",
    "frame_position": "interpreter_frame.instr_ptr",
    "frame_owner": "interpreter_frame.owner",
    "code_name": "code_object.qualname",
    "code_size": "code_object.co_code_adaptive",
    "string_ascii_data": "unicode_object.asciiobject_size",
}


def layout(minor: int, folder: Path, free_threaded: bool) -> Values:
    fields = {"minor": str(minor), "free_threaded": str(int(free_threaded))}
    fields |= common_fields(minor) | frame_fields(minor, free_threaded) | task_fields(minor)
    if not free_threaded:
        fields["gc_youngest"] = at("struct _gc_runtime_state", "generation0")
        fields["gc_generation_size"] = "sizeof(struct gc_generation)"
    if minor >= 13:
        fields["published.version"] = at("_Py_DebugOffsets", "version")
        fields["published.free_threaded"] = at("_Py_DebugOffsets", "free_threaded")
        fields |= {f"published.{k}": at("_Py_DebugOffsets", v) for k, v in PUBLISHED.items()}
    flags = [f"-I{folder}", f"-I{folder}/internal/mimalloc", "-DPy_BUILD_CORE", "-DNDEBUG"]
    return from_headers(HEADERS, flags + ["-DPy_GIL_DISABLED"] * free_threaded, fields)


def minor_of(folder: Path) -> int:
    return int(re.findall(r"PY_MINOR_VERSION\s+(\d+)", (folder / "patchlevel.h").read_text())[0])


def main() -> None:
    folders = sorted((minor_of(Path(name)), Path(name)) for name in sys.argv[1:])
    rows = [
        layout(minor, folder, free_threaded)
        for minor, folder in folders
        for free_threaded in ([False, True] if minor >= 13 else [False])
    ]
    print_table("python", rows)


main()
