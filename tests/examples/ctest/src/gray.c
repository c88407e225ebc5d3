unsigned gray(unsigned value) { return value ^ (value >> 1); }
