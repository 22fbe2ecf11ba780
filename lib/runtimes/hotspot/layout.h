/* HotSpot's own description of its structures: the tables gHotSpotVMStructs and gHotSpotVMTypes. */
#pragma once

#include "runtimes/generated_code.h"

#define FIELD_ABSENT UINT64_MAX

/*
 * X(member, needed, "Type::field" ...). A field has moved between classes over the versions, so it
 * may have several names. The member holds its offset, or its address if it is static. A name
 * without a field gives the size of the type.
 */
#define HOTSPOT_FIELDS(X)                                                                         \
	X(major_version, true, "Abstract_VM_Version::_vm_major_version")                          \
	X(call_stub_return, true, "StubRoutines::_call_stub_return_address")                      \
	X(single_heap, false, "CodeCache::_heap")                                                 \
	X(heaps, false, "CodeCache::_heaps")                                                      \
	X(array_length, true, "GrowableArrayBase::_len", "GenericGrowableArray::_len")            \
	X(array_data, true, "GrowableArray<int>::_data")                                          \
	X(heap_memory, true, "CodeHeap::_memory")                                                 \
	X(heap_segment_map, true, "CodeHeap::_segmap")                                            \
	X(heap_segment_shift, true, "CodeHeap::_log2_segment_size")                               \
	X(space_low, true, "VirtualSpace::_low_boundary")                                         \
	X(space_high, true, "VirtualSpace::_high_boundary")                                       \
	X(block_size, true, "HeapBlock")                                                          \
	X(block_used, true, "HeapBlock::Header::_used")                                           \
	X(blob_name, true, "CodeBlob::_name")                                                     \
	X(blob_size, true, "CodeBlob::_size")                                                     \
	X(blob_frame_size, true, "CodeBlob::_frame_size")                                         \
	X(blob_code_begin, false, "CodeBlob::_code_begin")                                        \
	X(blob_code_offset, false, "CodeBlob::_code_offset")                                      \
	X(blob_data_offset, true, "CodeBlob::_data_offset")                                       \
	X(blob_mutable_data, false, "CodeBlob::_mutable_data")                                    \
	X(blob_relocation_size, false, "CodeBlob::_relocation_size")                              \
	X(nmethod_size, true, "nmethod")                                                          \
	X(nmethod_method, true, "nmethod::_method", "CompiledMethod::_method")                    \
	X(nmethod_compile_id, true, "nmethod::_compile_id")                                       \
	X(nmethod_stub_offset, true, "nmethod::_stub_offset")                                     \
	X(nmethod_original_pc, true, "nmethod::_orig_pc_offset")                                  \
	X(nmethod_metadata, false, "nmethod::_metadata_offset")                                   \
	X(nmethod_immutable_data, false, "nmethod::_immutable_data")                              \
	X(nmethod_scopes_offset, false, "nmethod::_scopes_data_offset")                           \
	X(nmethod_scopes_begin, false, "CompiledMethod::_scopes_data_begin")                      \
	X(nmethod_pcs_offset, true, "nmethod::_scopes_pcs_offset")                                \
	X(nmethod_dependencies, false, "nmethod::_dependencies_offset")                           \
	X(pc_size, true, "PcDesc")                                                                \
	X(pc_offset, true, "PcDesc::_pc_offset")                                                  \
	X(pc_scope, true, "PcDesc::_scope_decode_offset")                                         \
	X(method_const, true, "Method::_constMethod")                                             \
	X(const_size, true, "ConstMethod")                                                        \
	X(const_words, true, "ConstMethod::_constMethod_size")                                    \
	X(const_pool, true, "ConstMethod::_constants")                                            \
	X(const_flags, true, "ConstMethod::_flags", "ConstMethod::_flags._flags")                 \
	X(const_code_size, true, "ConstMethod::_code_size")                                       \
	X(const_name_index, true, "ConstMethod::_name_index")                                     \
	X(pool_size, true, "ConstantPool")                                                        \
	X(pool_length, true, "ConstantPool::_length")                                             \
	X(pool_holder, true, "ConstantPool::_pool_holder")                                        \
	X(pool_source_index, false, "ConstantPool::_source_file_name_index")                      \
	X(class_source_index, false, "InstanceKlass::_source_file_name_index")                    \
	X(class_name, true, "Klass::_name")                                                       \
	X(symbol_length, true, "Symbol::_length")                                                 \
	X(symbol_body, true, "Symbol::_body")                                                     \
	/* The rest is for locks and pauses. */                                                   \
	X(class_base, false, "Universe::_narrow_klass._base",                                     \
	  "CompressedKlassPointers::_narrow_klass._base", "CompressedKlassPointers::_base")       \
	X(class_shift, false, "Universe::_narrow_klass._shift",                                   \
	  "CompressedKlassPointers::_narrow_klass._shift", "CompressedKlassPointers::_shift")     \
	X(class_instance_size, false, "Klass::_layout_helper")                                    \
	X(object_base, false, "Universe::_narrow_oop._base", "CompressedOops::_narrow_oop._base", \
	  "CompressedOops::_base")                                                                \
	X(object_shift, false, "Universe::_narrow_oop._shift",                                    \
	  "CompressedOops::_narrow_oop._shift", "CompressedOops::_shift")                         \
	X(thread_object, false, "JavaThread::_threadObj")                                         \
	X(first_thread, false, "Threads::_thread_list")                                           \
	X(thread_next, false, "JavaThread::_next")                                                \
	X(thread_list, false, "ThreadsSMRSupport::_java_thread_list")                             \
	X(list_length, false, "ThreadsList::_length")                                             \
	X(list_threads, false, "ThreadsList::_threads")                                           \
	X(thread_system, false, "JavaThread::_osthread", "Thread::_osthread")                     \
	X(thread_stack_top, false, "JavaThread::_stack_base")                                     \
	X(thread_stack_size, false, "JavaThread::_stack_size")                                    \
	X(thread_monitor, false, "JavaThread::_current_pending_monitor",                          \
	  "Thread::_current_pending_monitor")                                                     \
	X(thread_owner_id, false, "JavaThread::_monitor_owner_id")                                \
	X(thread_locks, false, "JavaThread::_lock_stack")                                         \
	X(locks_top, false, "LockStack::_top")                                                    \
	X(locks_base, false, "LockStack::_base[0]")                                               \
	X(system_tid, false, "OSThread::_thread_id")                                              \
	X(system_pthread, false, "OSThread::_pthread_id")                                         \
	X(monitor_object, false, "ObjectMonitor::_object")                                        \
	X(monitor_owner, false, "ObjectMonitor::_owner")                                          \
	X(counters_start, false, "PerfMemory::_start")                                            \
	X(counters_top, false, "PerfMemory::_top")                                                \
	X(counters_first, false, "PerfDataPrologue::entry_offset")                                \
	X(counter_size, false, "PerfDataEntry::entry_length")                                     \
	X(counter_name, false, "PerfDataEntry::name_offset")                                      \
	X(counter_value, false, "PerfDataEntry::data_offset")

struct hotspot_layout {
#define AS_MEMBER(member, needed, ...) uint64_t member;
	HOTSPOT_FIELDS(AS_MEMBER)
#undef AS_MEMBER
};

/* Until libjvm.so's constructors have run, the tables are partly empty, and so is the result. */
void hotspot_layout_read(struct runtime_process *process, struct hotspot_layout *ret);
/* The name of a field that is needed and absent, or NULL. */
const char *hotspot_layout_lack(const struct hotspot_layout *layout);
