# make check-runtimes runs tests/e2e/runtimes on every version in scripts/runtimes/, not only on
# Debian's. RUNTIMES chooses among those lists, as in RUNTIMES='python ruby'.
RUNTIMES ?= $(filter-out peers,$(notdir $(wildcard scripts/runtimes/*)))
RUNTIMES_DIR ?= $(abspath $(BUILD))/runtimes

.PHONY: check-runtimes
check-runtimes:
	$(Q)scripts/install-packages build test
	$(Q)scripts/install-runtimes $(RUNTIMES_DIR) $(RUNTIMES)
	$(Q)$(MAKE) -j$(JOBS) test-programs
	TRACER_BUILD=$(abspath $(BUILD)) TRACER_RUNTIMES=$(RUNTIMES_DIR) $(PYTHON) -m pytest \
		-n $(JOBS) --dist loadfile $(or $(TESTS),tests/e2e/runtimes)
