`timescale 1ns / 1ps
`include "widths.vh"

// a + b, or the largest sample if that does not fit.
module saturating_add (
    input  [`SAMPLE_BITS-1:0] a,
    input  [`SAMPLE_BITS-1:0] b,
    output [`SAMPLE_BITS-1:0] sum
);
  wire [`SAMPLE_BITS:0] wide = a + b;
  assign sum = wide[`SAMPLE_BITS] ? {`SAMPLE_BITS{1'b1}} : wide[`SAMPLE_BITS-1:0];
endmodule
