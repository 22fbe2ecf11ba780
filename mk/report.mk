# What tracectl's reports and exports need: code for the protocol buffers that it writes, and the
# files of web/, which it embeds.

# Tables of columns and options leave their trailing members zero.
WARNINGS += -Wno-missing-field-initializers

PROTOS := $(notdir $(basename $(wildcard cli/exports/*.proto)))
GENERATED += $(PROTOS:%=$(BUILD)/gen/%.pb-c.h)
CLI_OBJECTS += $(PROTOS:%=$(BUILD)/obj/gen/%.pb-c.o)
LIBS += -lprotobuf-c -lz
INSTALL_HELPERS += packaging/clickhouse

$(BUILD)/gen/%.pb-c.c $(BUILD)/gen/%.pb-c.h: cli/exports/%.proto
	$(call step,PROTO)
	$(Q)protoc-c --proto_path=cli/exports --c_out=$(@D) $<

$(BUILD)/obj/gen/%.pb-c.o: $(BUILD)/gen/%.pb-c.c
	$(call step,CC)
	$(Q)$(CC) $(ALL_CFLAGS) -c $< -o $@

$(BUILD)/obj/cli/print/flame.o: web/svg/flame.js
$(BUILD)/obj/cli/page/page.o: $(BUILD)/gen/page.html
$(BUILD)/obj/cli/page/page.o: INCLUDES += -Wa,-I$(BUILD)/gen

$(BUILD)/gen/page.html: web/inline.awk $(wildcard web/page/*)
	$(call step,INLINE)
	$(Q)awk -v directory=web/page -f web/inline.awk web/page/page.html >$@

# Writes traces whose contents a test knows exactly.
TEST_PRODUCTS += $(BUILD)/tests/tools/make_trace
$(BUILD)/tests/tools/make_trace: $(BUILD)/obj/tests/tools/make_trace.o $(BUILD)/libinternal.a
	$(call step,LD)
	$(Q)$(CC) $(ALL_LDFLAGS) $^ $(LIBS) -o $@

.PHONY: lint-web
LINTERS += lint-web
lint-web:
	$(Q)NODE_PATH=/usr/share/nodejs:/usr/lib/nodejs $(call run_on,eslint -f unix,$(filter web/%.js,$(LINT_FILES)))
	$(Q)$(if $(filter web/%,$(LINT_FILES)),tsc -p web/page && tsc -p web/svg)
