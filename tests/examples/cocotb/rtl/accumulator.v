`timescale 1ns / 1ps
`include "widths.vh"
`include "accumulator.vh"

// The sum of the samples since the last clear.
module accumulator (
    input                         clk,
    input                         clear,
    input      [`SAMPLE_BITS-1:0] sample,
    output reg [`SAMPLE_BITS-1:0] total
);
  wire [`SAMPLE_BITS-1:0] next;
  saturating_add add (.a(total), .b(sample), .sum(next));
  always @(posedge clk) total <= clear ? `CLEARED_TOTAL : next;
endmodule
