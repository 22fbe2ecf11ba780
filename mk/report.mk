# Tables of columns and options leave their trailing members zero.
WARNINGS += -Wno-missing-field-initializers
