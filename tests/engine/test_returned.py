from tests.support import FAMILIES

FAULTS = dict(
    remembers="in launch 2",
    backwards="300 of 300",
    too_few="`returns` names 2, and it returns 1",
    no_tensor="it returns NoneType for 'y'",
    too_wide="(300,) torch.float64 on",
    a_view="a view of one of its arguments",
)


def test_what_a_call_returns_is_checked_like_any_output(cli):
    lanes = ",".join(["right", "inferring", *FAULTS])
    result = cli("sweep", FAMILIES / "returning", "--lane", lanes, "--device", "auto", "--json")
    assert result.code == 1
    for cell in (each for each in result.json["cells"] if each["lane"] != "floor"):
        if fault := FAULTS.get(cell["lane"]):
            assert cell["status"] == "wrong" and fault in cell["detail"], cell
        else:
            assert cell["samples_us"] and "the timed launches" in cell["checks"]


def test_a_returned_output_is_no_argument(cli):
    result = cli("exact", FAMILIES / "returning", "--lane", "twice", "--device", "cpu")
    assert result.code == 1
    assert "'y' is returned, so no other step or argument may have it" in result.out
