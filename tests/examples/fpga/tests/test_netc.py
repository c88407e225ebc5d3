import pytest
from netc import to_verilog


@pytest.mark.parametrize("operator", ["+", "*", "&"])
def test_an_operator_becomes_an_assignment(operator):
    assert f"r <= a{operator}b;" in to_verilog("top", f"r[4] = a {operator} b")


def test_a_register_is_no_input():
    assert "input [3:0] p" not in to_verilog("top", "p[8] = a * b\nr[8] = p + c")
