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
