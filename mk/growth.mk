# The workload of tests/bench/bench_growth.py leaves marks.
$(BUILD)/tests/workloads/growth_mix: $(BUILD)/libtracer-preload.so
$(BUILD)/tests/workloads/growth_mix: WORKLOAD_FLAGS = -L$(BUILD) -ltracer-preload \
	'-Wl,-rpath,$$ORIGIN/../..'
