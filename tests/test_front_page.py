"""What a newcomer runs first: the code of the README and the guide, and the demo."""

import configparser
import re
import subprocess
import sys
from pathlib import Path

import pytest

from . import manual

ROOT = Path(__file__).parents[1]
README, GUIDE = ROOT / "README.md", ROOT / "doc" / "guide"
PAGES = [README, ROOT / "doc" / "index.rst", *sorted(GUIDE.iterdir())]
# These blocks need inputs or a launcher. Each of their tests unpacks an exact number of
# blocks, and so fails on a new one: below, in test_recipes.py and in test_serving.py.
RUN_ELSEWHERE = {"dask.rst", "recipes.rst", "saving.rst"}


def over(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def run(*arguments):
    result = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def check_command(command):
    """Running these would install packages, so look up what they name."""
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    match command.removeprefix("$ ").partition("#")[0].split():
        case ["make", target]:
            assert re.search(f"^{target}:", (ROOT / "Makefile").read_text(), re.M)
        case ["pip", "install", package, *_]:
            extras = setup["options.extras_require"]
            assert package in {".", *(f'".[{extra}]"' for extra in extras)}
        case _:
            pytest.fail(f"No test runs {command!r}.")


@over(PAGES)
def test_no_block_escapes_the_tests(page):
    text = page.read_text()
    assert "+SKIP" not in text
    if page.suffix == ".md":  # pytest reads no doctest there
        assert not re.search(r"^( {4}|\t|~~~|>>>)", manual.FENCE.sub("", text), re.M)
    for language, code in manual.blocks(page):
        assert language in {"python", "sh", "console"}, code
        if language != "python":
            for command in code.strip().splitlines():
                check_command(command)


def test_every_form_of_block_is_found(tmp_path):
    page = tmp_path / "page.rst"
    page.write_text(
        "A literal::\n\n   a\n\n.. note::\n\n   Prose.\n\n"
        "   .. code:: python\n\n      b\n\n   Prose.\n\n.. code-block:: sh\n\n   c\n"
    )
    found = [(language, code.strip()) for language, code in manual.blocks(page)]
    assert found == [("", "a"), ("python", "b"), ("sh", "c")]


@pytest.mark.parametrize("line", ["print(0.95)  # about 0.98", "print('a')  # b"])
def test_a_wrong_comment_is_caught(line):
    with pytest.raises(AssertionError):
        manual.run(line, {})


def test_the_readme_fits_its_table_and_its_curve():
    names = {}
    for code in manual.python_blocks(README)[:2]:
        manual.run(code, names)
    assert names["fit"].converged_


@pytest.mark.slow
@over([p for p in PAGES if manual.python_blocks(p) and p.name not in RUN_ELSEWHERE])
def test_the_page_prints_what_it_says(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    try:
        for code in manual.python_blocks(page):
            manual.run(code, names)
    except ConnectionError:
        pytest.skip("needs all-MiniLM-L6-v2 from the Hugging Face hub")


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
    scripts = tmp_path / "cluster.py", tmp_path / "ranks.py"
    blocks = manual.python_blocks(GUIDE / "dask.rst")
    for script, code in zip(scripts, blocks, strict=True):
        script.write_text(code)
    assert run(scripts[0]).strip() == "(1797, 8)"
    torchrun = "-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1"
    assert float(run(*torchrun.split(), scripts[1])) >= 0.9
