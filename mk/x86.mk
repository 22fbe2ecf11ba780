LIBS += -lZydis
