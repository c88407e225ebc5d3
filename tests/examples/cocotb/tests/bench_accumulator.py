import random

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import FallingEdge


@cocotb.test()
async def random_samples(dut):
    cocotb.start_soon(Clock(dut.clk, 10, "ns").start())
    await FallingEdge(dut.clk)
    total = 0
    for cycle in range(100):
        clear, sample = cycle == 0 or random.random() < 0.1, random.randrange(64)
        dut.clear.value, dut.sample.value = int(clear), sample
        await FallingEdge(dut.clk)
        total = 0 if clear else min(total + sample, 255)
        assert int(dut.total.value) == total, f"the total is {int(dut.total.value)}, not {total}"
