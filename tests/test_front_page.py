"""What a newcomer runs first: the README's example, the demo, and the Dask page."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*arguments):
    result = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_readme_example_prints_what_it_says(capsys):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    exec(code, {})
    stated = float(re.search(r"# about ([\d.]+)", code)[1])
    assert float(capsys.readouterr().out) == pytest.approx(stated, abs=0.02)


@pytest.mark.slow
def test_the_demo_shows_five_methods_at_least_level_with_their_baselines():
    header, *lines = run(ROOT / "examples" / "demo.py").splitlines()
    assert header.split() == ["method", "data", "ours", "baseline", "seconds"]
    assert len(lines) == 5
    for line in lines:
        ours, baseline = map(float, re.findall(r"\d\.\d{3}", line))
        assert ours > baseline - 0.02, line


@pytest.mark.slow
def test_the_dask_page_runs(tmp_path):
    page = (ROOT / "doc" / "guide" / "dask.rst").read_text()
    scripts = tmp_path / "cluster.py", tmp_path / "ranks.py"
    blocks = re.findall(r"code-block:: python\n\n(.*?)\n(?=\S)", page, re.S)
    for script, code in zip(scripts, blocks, strict=True):
        script.write_text(textwrap.dedent(code))
    assert run(scripts[0]).strip() == "(1797, 8)"
    torchrun = "-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1"
    assert float(run(*torchrun.split(), scripts[1])) >= 0.9


@pytest.mark.slow
def test_the_page_on_pretrained_models_prints_what_it_says(capsys):
    page = (ROOT / "doc" / "guide" / "pretrained.rst").read_text()
    blocks = re.findall(r"code-block:: python\n\n(.*?)\n(?=\S)", page, re.S)
    code = "".join(map(textwrap.dedent, blocks))
    try:
        exec(code, {})
    except ConnectionError:
        pytest.skip("needs all-MiniLM-L6-v2 from the Hugging Face hub")
    assert capsys.readouterr().out.splitlines() == re.findall(r"\)  # (.*)", code)
