"""Read and run the code blocks of the manual.

`.ci/check-package` copies this file, so it imports only the standard library.
"""

import contextlib
import io
import math
import re
import textwrap

FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.M | re.S)
# Any directive that shows code, and any paragraph that opens a literal block.
DIRECTIVE = re.compile(
    r"^( *)(?:\.\. (?:code-block|code|sourcecode|literalinclude|parsed-literal)::"
    r" *(\S*)|(?! *\.\. ).*::)\n((?:\1 +.*\n|\n)+)",
    re.M,
)


def blocks(page):
    """Return each block's language and text. Doctests are left to pytest."""
    text = page.read_text()
    if page.suffix == ".md":
        found = FENCE.findall(text)
    else:
        found = [match[1:] for match in DIRECTIVE.findall(text)]
    return [(language, textwrap.dedent(code).lstrip("\n")) for language, code in found]


def python_blocks(page):
    return [code for language, code in blocks(page) if language == "python"]


def run(code, names):
    """Run a block, and compare what each `print` writes with the comment behind it.

    "# about 0.98" allows one unit of the last digit.
    """
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(code, names)
    stated = re.findall(r"^print\(.*\)  # (.*)", code, re.M)
    for line, comment in zip(output.getvalue().splitlines(), stated, strict=True):
        if number := re.fullmatch(r"about (\d+\.(\d+))", comment):
            unit = 10.0 ** -len(number[2])
            assert math.isclose(float(line), float(number[1]), abs_tol=unit), line
        else:
            assert line == comment, line
