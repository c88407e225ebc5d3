"""A tiny compiler from lines such as `y = a * b + c` to a Verilog module."""

import re
import sys
from pathlib import Path


def to_verilog(name, source):
    wires = dict(line.replace(" ", "").split("=") for line in source.splitlines() if line.strip())
    inputs = sorted({word for value in wires.values() for word in re.findall(r"[a-z]\w*", value)} - set(wires))
    ports = [f"input [3:0] {wire}" for wire in inputs] + [f"output [3:0] {wire}" for wire in wires]
    body = "".join(f"  assign {wire} = {value};\n" for wire, value in wires.items())
    return f"module {name}({', '.join(ports)});\n{body}endmodule\n"


if __name__ == "__main__":
    design = Path(sys.argv[1])
    print(to_verilog(design.stem, design.read_text()), end="")
