import pytest
from netc import to_verilog


@pytest.mark.parametrize("operator", ["+", "*", "&"])
def test_an_operator_becomes_an_assignment(operator):
    assert f"assign y = a{operator}b;" in to_verilog("top", f"y = a {operator} b")


def test_a_computed_wire_is_no_input():
    assert "input [3:0] p" not in to_verilog("top", "p = a * b\ny = p + c")
