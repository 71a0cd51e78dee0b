"""Inputs from .safetensors and .npy files."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from mkbench.engine.case import Case, fixtures_of
from mkbench.errors import BadInput
from mkbench.formats.nvfp4 import dequantise
from mkbench.paths import KERNELS
from mkbench.spec.document import read_document
from mkbench.spec.loader import load_family
from mkbench.spec.sweep_file import data_files
from tests.support import FAMILIES, write_sweep

X = torch.arange(1.0, 13).view(3, 4)
SUMS = load_family(FAMILIES / "sums").family


@pytest.fixture
def read(tmp_path):
    for name, array in dict(
        x=X.numpy(),
        wide=X.double().numpy().astype(">f8"),
        fortran=np.asfortranarray(X.numpy()),
        across=X.T.numpy(),
        larger=torch.nn.functional.pad(X, (0, 2, 0, 1), value=-1).numpy(),
        whole=X.long().numpy(),
        huge=X.double().numpy() * 1e300,
        scale=np.float32(0.25),
        words=np.array(["a"]),
        objects=np.array([print], dtype=object),
    ).items():
        np.save(tmp_path / f"{name}.npy", array)
    save_file({"only": X.bfloat16()}, tmp_path / "one.safetensors")
    save_file({"x": X, "layer.0.weight": 2 * X}, tmp_path / "two.safetensors")
    for name in ("x.npy", "two.safetensors"):
        (tmp_path / f"cut-{name}").write_bytes((tmp_path / name).read_bytes()[:-8])
    for name in ("pickled.npy", "pickled.safetensors", "model.pt"):
        (tmp_path / name).write_bytes(pickle.dumps(X))
    (tmp_path / "empty.npy").touch()

    def read(text, family=SUMS, **shape):
        (tmp_path / "s.yaml").write_text(text)
        files = data_files(read_document(tmp_path / "s.yaml"), tmp_path)
        timed = fixtures_of(family, files).popitem()
        return Case(family, *timed, shape or dict(rows=3, k=4), 0, torch.device("cpu")).inputs

    return read


@pytest.mark.parametrize(
    "text",
    [
        *(f"x: {name}" for name in ("x.npy", "wide.npy", "fortran.npy", ".\\x.npy")),
        *(f"x: {name}.safetensors" for name in ("one", "two")),
        "x: {file: across.npy, transpose: yes}",
        "x: {File: larger.npy, crop: on}",
        "halves: {file: two.safetensors, tensor: layer.0.weight}",
    ],
)
def test_each_form_gives_the_right_values(read, text):
    x = read(text)["x"]
    assert torch.equal(x, X) and x.dtype == X.dtype and x.is_contiguous()


def test_a_plain_value_can_be_read_too(read):
    assert read("scale: scale.npy")["scale"] == 0.25


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x: model.pt", "may be a pickle"),
        ("x: objects.npy", "no whole .npy file of numbers"),
        ("x: pickled.npy", "no whole .npy file"),
        ("x: pickled.safetensors", "no whole .safetensors file"),
        ("x: empty.npy", "no whole .npy file"),
        ("x: cut-x.npy", "no whole .npy file"),
        ("x: cut-two.safetensors", "no whole .safetensors file"),
        ("x: words.npy", "torch has no type"),
        ("x: absent.npy", "there is no file absent.npy"),
        (
            "x: across.npy",
            "x is float32 [3, 4], and the data is float32 [4, 3]; try `transpose: on`",
        ),
        ("x: larger.npy", "try `crop: on`"),
        ("x: whole.npy", "the data is int64 [3, 4]"),
        ("x: huge.npy", "cannot hold the data's values"),
        ("scale: x.npy", "scale is one float"),
        ("xx: x.npy", "unknown input 'xx'; did you mean 'x'?"),
        ("halves: two.safetensors", "name one with `tensor:`"),
        ("x: {file: two.safetensors, tensor: layer.1.weight}", "did you mean 'layer.0.weight'?"),
        ("x: {tensor: x}", "x has no `file:`"),
    ],
)
def test_a_refusal_names_the_line_and_the_cause(read, text, message):
    with pytest.raises(BadInput, match=r"s\.yaml:2: ") as refusal:
        read(f"\n{text}")
    assert message in str(refusal.value)


def test_w4a8_quantises_a_stored_matrix(read, tmp_path):
    weights = torch.tensor([6.0, -3, 1.5, 0]).repeat(5, 64)
    save_file({"w": weights}, tmp_path / "w.safetensors")
    family = load_family(KERNELS / "w4a8").family
    inputs = read("weights: {file: w.safetensors, crop: on}", family, m=1, n=2, k=128)
    stored = dequantise(inputs["codes"], inputs["scales"], torch.float32) * inputs["alpha"]
    assert torch.allclose(stored, weights[:2, :128])


def test_a_run_checks_and_times_on_the_data_and_records_which(cli, tmp_path):
    sections = dict(shapes=["3:4"], lanes=["torch"], exact=dict(shapes=["1:1"]))
    sweep = write_sweep(tmp_path, "sums", inputs=dict(x="x.npy"), **sections)
    hashes = []
    for name, x in (("a.jsonl", X), ("b.jsonl", X + 1)):
        np.save(tmp_path / "x.npy", x.numpy())
        found = cli("exact", sweep, "--device", "cpu", "--out", name, "--json").json
        own = ["the sweep's own data" in cell["checks"] for cell in found["cells"]]
        assert (found["exit_code"], own) == (0, [True, False])
        assert found["run"]["data"]["x"]["file"] == "x.npy"
        hashes.append([cell["output_hash"] for cell in found["cells"]])
    assert hashes[0][0] != hashes[1][0] and hashes[0][1] == hashes[1][1]
    compared = cli("compare", "a.jsonl", "b.jsonl")
    assert compared.code == 3 and "different data" in compared.last_line
    np.save(tmp_path / "x.npy", X[:2].numpy())
    refused = cli("sweep", sweep)  # before the lack of a GPU is noticed
    assert refused.code == 2 and "at shape 3:4, x is float32 [3, 4]" in refused.err


def test_the_data_takes_the_strides_that_the_lanes_expect(read):
    padded = replace(SUMS, inputs=lambda rows, k: dict(x=torch.rand(rows, k + 8)[:, :k]))
    x = read("x: x.npy", padded)["x"]
    assert torch.equal(x, X) and x.stride() == (12, 1)
