"""A tiny compiler from lines such as `sum[16] = sum + a` to a Verilog module.

Each line is a register, with its width. Other names are 4-bit inputs. The output is the last register's top 4 bits.
"""

import re
import sys
from pathlib import Path


def to_verilog(name, source):
    lines = (line.partition("#")[0].replace(" ", "") for line in source.splitlines())
    registers = [re.fullmatch(r"(\w+)\[(\d+)\]=(.+)", line).groups() for line in lines if line]
    used = {word for _, _, value in registers for word in re.findall(r"[a-z]\w*", value)}
    inputs = "".join(f"input [3:0] {word}, " for word in sorted(used - {register[0] for register in registers}))
    last, last_width, _ = registers[-1]
    text = [f"module {name}(input clk, {inputs}output [3:0] y);"]
    text += [f"  reg [{width}-1:0] {register} = 0;" for register, width, _ in registers]
    text += [f"  assign y = {last}[{last_width}-1 -: 4];"]
    text += [f"  always @(posedge clk) {register} <= {value};" for register, _, value in registers]
    return "\n".join([*text, "endmodule\n"])


if __name__ == "__main__":
    design = Path(sys.argv[1])
    print(to_verilog(design.stem, design.read_text()), end="")
