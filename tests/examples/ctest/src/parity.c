unsigned parity(unsigned value) { return value == 0 ? 0 : (value & 1) ^ parity(value >> 1); }
