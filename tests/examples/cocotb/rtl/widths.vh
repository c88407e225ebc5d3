`define SAMPLE_BITS 8
