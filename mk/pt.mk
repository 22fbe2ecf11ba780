LIBS += -lipt
