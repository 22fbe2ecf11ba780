PUBLIC_OBJECTS += $(call objects,$(addprefix lib/exact/,decoder.c iterator.c shape.c))
