// Its debug info is full, and has no type.
extern "C" void nothing() {}
