import random

import cocotb
from cocotb.triggers import Timer


@cocotb.test()
async def random_sums(dut):
    for _ in range(50):
        a, b = random.randrange(256), random.randrange(256)
        dut.a.value, dut.b.value = a, b
        await Timer(1, "ns")
        assert int(dut.sum.value) == min(a + b, 255), f"{a} + {b} gave {int(dut.sum.value)}"
