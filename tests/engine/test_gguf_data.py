"""Inputs from .gguf files."""

import struct
from dataclasses import replace

import gguf
import numpy as np
import pytest
import torch
from gguf import GGMLQuantizationType as Type

from mkbench.engine.own_data import describe, with_own_data
from mkbench.errors import BadInput
from mkbench.formats.gguf_blocks import FORMATS
from mkbench.formats.tensor_files import read_tensor
from mkbench.paths import KERNELS
from mkbench.spec.document import read_document
from mkbench.spec.loader import load_family
from mkbench.spec.sweep_file import data_files
from tests.support import FAMILIES, counting_calls, write_sweep

SUMS = load_family(FAMILIES / "sums").family
X = torch.arange(1.0, 13).view(3, 4)
ABSURD = struct.pack("<Q", 1 << 60)


def blocks(type, *shape):
    """For so many weights. No byte is over 63, so every scale is finite."""
    block, block_bytes = gguf.GGML_QUANT_SIZES[Type[type]]
    size = (*shape[:-1], shape[-1] // block, block_bytes)
    return torch.randint(64, size, dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def write(path, tensors, vocabulary=("a", "bc"), alignment=None, **options):
    """A tensor is an array, or the name of a type and its blocks."""
    writer = gguf.GGUFWriter(path, "llama", **options)
    if alignment:
        writer.add_custom_alignment(alignment)
    writer.add_array("words", vocabulary)
    writer.add_array("kinds", [1] * len(vocabulary))
    writer.add_array("nested", [["a"], ["b", "c"]])
    for name, tensor in tensors.items():
        if isinstance(tensor, tuple):
            writer.add_tensor(name, tensor[1].flatten(-2).numpy(), raw_dtype=Type[tensor[0]])
        else:
            writer.add_tensor(name, tensor.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.fixture
def files(tmp_path):
    def files(text):
        (tmp_path / "s.yaml").write_text(f"\n{text}")
        return data_files(read_document(tmp_path / "s.yaml"), tmp_path)

    return files


@pytest.fixture
def read(tmp_path, files):
    """Stores a tensor, and gives what takes the place of the input `drawn`."""

    def read(stored, drawn, options=""):
        write(tmp_path / "m.gguf", {"other": X, "w": stored})
        family = replace(SUMS, inputs=lambda: dict(w=torch.zeros_like(drawn)))
        return with_own_data(family, files(f"w: {{file: m.gguf, {options}}}"))["w"]

    return read


@pytest.mark.parametrize(
    "dtype", ["float16", "float32", "float64", "int8", "int16", "int32", "long"]
)
def test_a_plain_tensor_comes_as_it_is(tmp_path, dtype):
    stored = torch.arange(24).view(2, 3, 4).to(getattr(torch, dtype))
    got = read_tensor(write(tmp_path / "m.gguf", {"a": X, "b": stored}, alignment=256), "b", "")
    assert torch.equal(got, stored) and got.dtype == stored.dtype


def test_bf16_is_plain_too(tmp_path):
    stored = "BF16", X.bfloat16()[..., None].view(torch.uint8)
    got = read_tensor(write(tmp_path / "m.gguf", {"only": stored}), None, "x")
    assert torch.equal(got, X) and got.dtype == torch.bfloat16


@pytest.mark.parametrize("type", FORMATS)
def test_blocks_keep_every_byte(read, type):
    stored = blocks(type, 2, 3, 512)
    assert torch.equal(read((type, stored), stored), stored)


def test_a_crop_takes_whole_blocks(read):
    stored = blocks("Q6_K", 3, 4, 768)
    got = read(("Q6_K", stored), blocks("Q6_K", 2, 3, 512), "crop: on")
    assert torch.equal(got, stored[:2, :3, :2]) and got.is_contiguous()


@pytest.mark.parametrize("type", ["Q5_K", "Q4_0"])
def test_a_float_input_is_dequantised(read, type):
    stored = blocks(type, 3, 256)
    values = torch.from_numpy(gguf.dequantize(stored.flatten(-2).numpy(), Type[type]))
    got = read((type, stored), torch.empty(100, 2), "transpose: on, crop: on")
    assert torch.equal(got, values.T[:100, :2])


def test_an_adapter_gets_floats(tmp_path, files):
    stored = blocks("Q8_0", 2, 128)
    write(tmp_path / "m.gguf", {"w": ("Q8_0", stored)})
    family = load_family(KERNELS / "w4a8").family
    values = torch.from_numpy(gguf.dequantize(stored.flatten(-2).numpy(), Type.Q8_0))
    got = with_own_data(family, files("weights: m.gguf"), m=1, n=2, k=128)
    assert torch.equal(got["codes"], family.adapters["weights"](values)["codes"])


@pytest.mark.parametrize(
    ("type", "shape", "options", "message"),
    [
        ("Q6_K", (2, 512), "crop: on", "w is IQ4_XS [2, 512], and the data is Q6_K [2, 512]; blo"),
        ("Q4_K", (2, 512), "crop: on", "w is IQ4_XS [2, 512], and the data is Q4_K [2, 512]; blo"),
        ("IQ4_XS", (2, 768), "", "the data is IQ4_XS [2, 768]; try `crop: on`"),
        ("IQ4_XS", (4, 256), "crop: on", "the data is IQ4_XS [4, 256]"),
        ("IQ4_XS", (1, 2, 512), "crop: on", "the data is IQ4_XS [1, 2, 512]"),
        ("IQ4_XS", (2, 512), "transpose: on", "cannot be transposed"),
        (None, (2, 512), "", "is float32 [2, 512]; name a tensor that is quantised to IQ4_XS"),
    ],
)
def test_other_blocks_are_refused_with_sizes_in_weights(read, type, shape, options, message):
    stored = (type, blocks(type, *shape)) if type else torch.ones(shape)
    with pytest.raises(BadInput, match=r"s\.yaml:2: m\.gguf: ") as refusal:
        read(stored, blocks("IQ4_XS", 2, 512), options)
    assert message in str(refusal.value)


def test_bare_bytes_may_be_blocks_but_are_never_cropped_within_one(tmp_path, files):
    family = replace(SUMS, inputs=lambda: dict(w=blocks("IQ4_XS", 2, 256)))
    for type in ("IQ4_XS", "Q4_K", "Q6_K"):
        np.save(tmp_path / f"{type}.npy", blocks(type, 3, 512).numpy())
    got = with_own_data(family, files("w: {file: IQ4_XS.npy, crop: on}"))["w"]
    assert torch.equal(got, blocks("IQ4_XS", 3, 512)[:2, :1])
    for type in ("Q4_K", "Q6_K"):
        with pytest.raises(BadInput, match=r"IQ4_XS \[2, 256\], and the data is"):
            with_own_data(family, files(f"w: {{file: {type}.npy, crop: on}}"))


def test_an_image_that_is_as_wide_as_a_q4_k_block_is_still_cropped(tmp_path, files):
    family = replace(SUMS, inputs=lambda: dict(w=torch.zeros(3, 144, 144, dtype=torch.uint8)))
    image = torch.randint(256, (3, 200, 200), dtype=torch.uint8)
    np.save(tmp_path / "image.npy", image.numpy())
    got = with_own_data(family, files("w: {file: image.npy, crop: on}"))["w"]
    assert torch.equal(got, image[:, :144, :144])


def test_a_type_that_the_package_cannot_dequantise_is_named(read):
    with pytest.raises(BadInput, match=r"s\.yaml:2: .*cannot dequantise Q8_K"):
        read(("Q8_K", blocks("Q8_K", 2, 256)), torch.empty(2, 256))


def test_the_hash_covers_the_type_the_shape_and_the_bytes(tmp_path, files):
    stored = blocks("Q4_0", 2, 64)
    tensors = dict(a=("Q4_0", stored), same=("Q4_0", stored), b=("IQ4_NL", stored), x=X)
    tensors |= dict(c=("Q4_0", stored + 1), d=("Q4_0", stored.view(4, 1, -1)))
    write(tmp_path / "m.gguf", tensors)
    text = "".join(f"{name}: m.gguf\n" for name in tensors)
    text += "turned: {file: m.gguf, tensor: a, transpose: on}"
    hashes = {file.name: describe(file)["sha256"] for file in files(text)}
    assert hashes.pop("same") == hashes["a"] and len(set(hashes.values())) == len(hashes)
    np.save(tmp_path / "x.npy", X.numpy())
    assert hashes["x"] == describe(*files("x: x.npy"))["sha256"] == "33b680dd99ce7531"


def test_a_file_cut_anywhere_is_refused(tmp_path):
    whole = write(tmp_path / "m.gguf", {"x": X, "last": torch.ones(8)}).read_bytes()
    for size in range(len(whole)):
        (tmp_path / "cut.gguf").write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"no whole \.gguf file"):
            read_tensor(tmp_path / "cut.gguf", "x", "")


@pytest.mark.parametrize(
    ("mark", "after", "patch", "message"),
    [
        (b"", 0, b"GGML", "starts with b'GGML'"),
        (b"GGUF", 0, b"\4", "GGUF version 4"),
        (b"GGUF", 4, ABSURD, "tensors, over the limit of 65,536"),
        (b"GGUF", 12, ABSURD, "keys, over the limit of 65,536"),
        (b"GGUF", 20, ABSURD, "over the limit of 256 MiB"),
        (b"words", 0, b"\x63", "value of the unknown type 99"),
        (b"words", 4, b"\x63", "value of the unknown type 99"),
        (b"words", 8, ABSURD, "strings, over the limit of 4,194,304"),
        (b"words", 16, b"\xff" * 8, "over the limit of 256 MiB"),
        (b"kinds", 8, ABSURD, "over the limit of 256 MiB"),
        (b"nested", 8, ABSURD, "arrays, over the limit of 65,536"),
        (b"kinds", -5, b"words", "same key twice"),
        (b"kinds", -5, b"\xff", "not UTF-8"),
        (b"ffn_up", -6, b"attn_q", "holds tensor 'attn_q' twice"),
        (b"ffn_up", 0, b"\5", "claims 5 axes"),
        (b"ffn_up", 4, ABSURD, "ends within tensor 'ffn_up'"),
        (b"ffn_up", 4, b"\0", "is empty"),
        (b"ffn_up", 20, b"\x63", "the unknown type 99"),
        (b"ffn_up", 20, b"\x08", "no whole Q8_0 blocks"),
        (b"ffn_up", 24, b"\1", "does not start at a multiple of 32"),
        (b"ffn_up", 24, ABSURD, "ends within tensor 'ffn_up'"),
    ],
)
def test_a_damaged_header_is_refused(tmp_path, files, mark, after, patch, message):
    whole = write(tmp_path / "m.gguf", {"attn_q": X, "ffn_up": X}).read_bytes()
    at = whole.index(mark) + len(mark) + after
    (tmp_path / "m.gguf").write_bytes(whole[:at] + patch + whole[at + len(patch) :])
    with pytest.raises(BadInput, match=r"s\.yaml:2: m\.gguf: ") as refusal:
        describe(*files("x: {file: m.gguf, tensor: ffn_up}"))
    assert message in str(refusal.value)


def test_a_tensor_of_an_unknown_type_spares_the_others(tmp_path):
    whole = bytearray(write(tmp_path / "m.gguf", {"newer": X, "x": X}).read_bytes())
    whole[whole.index(b"newer") + 25] = 99
    (tmp_path / "m.gguf").write_bytes(whole)
    assert torch.equal(read_tensor(tmp_path / "m.gguf", "x", ""), X)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x: m.gguf", "it holds 2 tensors, such as 'attn_q'; name one with `tensor:`"),
        ("x: {file: m.gguf, tensor: ffn.up}", "did you mean 'ffn_up'?"),
        ("x: {file: big.gguf, tensor: ffn_up}", "big-endian"),
        ("x: {file: s-00001-of-00002.gguf, tensor: ffn_up}", "this is shard 1 of 2"),
    ],
)
def test_a_refusal_names_the_line_and_the_cause(tmp_path, files, text, message):
    options = dict(m={}, big=dict(endianess=gguf.GGUFEndian.BIG), s=dict(split_max_tensors=1))
    for name, each in options.items():
        write(tmp_path / f"{name}.gguf", {"attn_q": X.clone(), "ffn_up": X.clone()}, **each)
    with pytest.raises(BadInput, match=r"s\.yaml:2: ") as refusal:
        describe(*files(text))
    assert message in str(refusal.value)


def test_a_file_is_parsed_once_and_its_vocabulary_is_skipped(tmp_path, files):
    words, counts = 5000, []
    describe(*files(f"x: {write(tmp_path / 'first.gguf', dict(x=X)).name}"))  # for the imports
    write(tmp_path / "m.gguf", dict(a=X, b=X), vocabulary=["word"] * words)
    for file in files(f"a: m.gguf\nb: ../{tmp_path.name}/m.gguf"):
        with counting_calls() as calls:
            describe(file)
        counts.append(calls())
    assert counts[1] < words < counts[0] < 4 * words


def test_an_alignment_that_is_no_power_of_two_is_refused(tmp_path):
    whole = bytearray(write(tmp_path / "m.gguf", {"x": X}, alignment=64).read_bytes())
    whole[whole.index(b"general.alignment") + 21] = 0
    (tmp_path / "m.gguf").write_bytes(whole)
    with pytest.raises(ValueError, match="not a power of two"):
        read_tensor(tmp_path / "m.gguf", "x", "")


def test_a_run_checks_a_models_blocks(cli, tmp_path):
    write(tmp_path / "m.gguf", {"attn_q": X, "ffn_up": ("Q5_K", blocks("Q5_K", 48, 512))})
    inputs = dict(w=dict(file="m.gguf", tensor="ffn_up", crop=True))
    shapes = [dict(m=2, n=32, k=256, format="Q5_K")]
    sweep = write_sweep(
        tmp_path, "gguf_gemm", shapes=shapes, lanes=["torch"], served="torch", inputs=inputs
    )
    found = cli("exact", sweep, "--device", "cpu", "--json").json
    assert found["exit_code"] == 0 and "the sweep's own data" in found["cells"][0]["checks"]
    assert found["run"]["data"]["w"]["tensor"] == "ffn_up"
