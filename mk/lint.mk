# make lint checks every file, or those in LINT_FILES.
LINT_FILES ?= $(shell find . \( -name .git -o -name node_modules -o -name __pycache__ \
	-o -path ./build -o -path ./$(BUILD) \) -prune -o -type f -printf '%P\n')
LINTERS := lint-format lint-layers lint-cycles lint-arch lint-tidy lint-shell lint-python \
	lint-man lint-web

# The guest's kernel module needs a kernel's headers; its compiler checks it there.
TIDY_FILES = $(filter-out tests/vm/%,$(filter %.c %.cc,$(LINT_FILES)))
TIDY_FLAGS = -std=gnu11 $(INCLUDES) -Idaemon -Icli -Itarget/arch/$(ARCH)
# By default the analyzer follows calls so far that one pass takes a quarter of an hour.
TIDY_DEPTH := -Xclang -analyzer-config -Xclang mode=shallow,max-nodes=8000
$(BUILD)/lint/bpf/%: TIDY_FLAGS = $(BPF_CFLAGS)
$(BUILD)/lint/target/valgrind/%: TIDY_FLAGS += $(TOOL_INCLUDES)
$(BUILD)/lint/target/agent/%: TIDY_FLAGS += -DHOOK_SESSION_COUNT=4
$(BUILD)/lint/%.cc.ok: TIDY_FLAGS = -std=gnu++17 $(INCLUDES)

$(BUILD)/lint/%.ok: % .clang-tidy | $$(GENERATED) $$(SKELETON)
	$(call step,TIDY)
	$(Q)clang-tidy --quiet $< -- $(TIDY_FLAGS) $(TIDY_DEPTH) > $@ 2>&1 || { cat $@; exit 1; }

run_on = $(if $(2),$(1) $(2))

.PHONY: lint lint-all $(LINTERS)
lint:
	$(Q)scripts/install-packages build test lint
	$(Q)$(MAKE) -k -j$(JOBS) WERROR=1 lint-all

lint-all: $(LINTERS)

lint-format:
	$(Q)$(call run_on,clang-format --dry-run --Werror,$(filter %.c %.h %.cc,$(LINT_FILES)))

lint-layers:
	$(Q)scripts/check_layers.py

lint-arch:
	$(Q)scripts/check_arch.py

lint-cycles: $(BUILD)/tracectl $(BUILD)/tracerd $(PRELOAD) $(TOOL)
	$(Q)scripts/check_cycles.py '$(LIB_OBJECTS) $(CLI_OBJECTS)' '$(LIB_OBJECTS) $(DAEMON_OBJECTS)' \
		'$(BPF_OBJECTS)' '$(PRELOAD_OBJECTS)' '$(TOOL_OBJECTS)'

lint-tidy: $$(patsubst %,$(BUILD)/lint/%.ok,$$(TIDY_FILES))

lint-shell:
	$(Q)$(call run_on,shellcheck,$(shell grep -lsE '^(\#!.*\b(ba)?sh|\# shellcheck shell=.*)$$' \
		$(filter-out %.py %.md %.c,$(LINT_FILES)) /dev/null))

PYTHON_FILES = $(filter %.py tests/vm/run tests/compat/record,$(LINT_FILES))
lint-python:
	$(Q)$(call run_on,black --quiet --check --diff -l 100,$(PYTHON_FILES))
	$(Q)$(call run_on,flake8,$(PYTHON_FILES))
	$(Q)$(call run_on,mypy --strict --cache-dir=/dev/null,$(filter-out tests/%,$(PYTHON_FILES)))

lint-man:
	$(Q)$(call run_on,mandoc -T lint -W warning,$(filter man/%,$(LINT_FILES)))

lint-web:
	$(Q)NODE_PATH=/usr/share/nodejs:/usr/lib/nodejs $(call run_on,eslint -f unix,$(filter web/%.js,$(LINT_FILES)))
	$(Q)$(if $(filter web/%,$(LINT_FILES)),tsc -p web/page && tsc -p web/svg)
