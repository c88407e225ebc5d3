import pytest


@pytest.mark.util
@pytest.mark.transform
@pytest.mark.parametrize("width", [1, 2, 4, 8])
def test_mask(width):
    assert bin((1 << width) - 1).count("1") == width


@pytest.mark.end2end
@pytest.mark.xdist_group("adder")
class TestAdder:
    made = []

    def test_compile(self):
        self.made.append("adder.v")
        assert len(self.made) == 1

    def test_synthesise(self):
        assert self.made == ["adder.v"]
