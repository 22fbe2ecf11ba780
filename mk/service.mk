LIBS += -linih
