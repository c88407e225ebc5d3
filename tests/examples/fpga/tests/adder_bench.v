module bench;
  reg clk = 0;
  adder dut(.clk(clk), .a(4'd7), .y());
  initial begin
    repeat (2 * 30) #1 clk = !clk;
    if (dut.sum !== 7 * 30) $fatal(1, "the sum is %0d", dut.sum);
  end
endmodule
