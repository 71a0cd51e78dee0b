import shutil
import subprocess
import sys

from tests.support import ROOT, mkbench, write_sweep


def test_a_wheel_built_from_the_sdist_finds_its_kernels_and_sweeps(tmp_path):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    site, elsewhere = tmp_path / "site", tmp_path / "elsewhere"
    shutil.unpack_archive(wheel, site, "zip")
    elsewhere.mkdir()
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"mkbench"}
    assert (site / "mkbench" / "sweeps" / "ksr.yaml").is_file()

    sweep = write_sweep(elsewhere, "w4a8", shapes=["8:64:256"])
    variables = dict(PYTHONPATH=str(site), MKBENCH_COMMIT="f" * 40, MKBENCH_CACHE=str(tmp_path))
    result = mkbench(elsewhere, "sweep", sweep, "--device", "auto", "--json", **variables)
    assert result.code == 0, result.out
    assert result.json["run"]["git"]["commit"] == "f" * 40  # so it was not the checkout that ran
    assert (elsewhere / result.json["record"]).is_file()
