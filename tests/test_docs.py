"""The examples in docstrings, and the generated pages. Importing a dialect changes the process, so each has its own."""

import re
from pathlib import Path

import pytest
from docstring_examples import PRELUDES, examples_of
from support import output_of, start_python

RUN = "import runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
REPOSITORY = Path(__file__).parents[1]
LINK = r"\]\(([\w./-]*)(?:#([\w-]+))?\)"


@pytest.mark.parametrize("dialect", PRELUDES)
def test_every_example_gives_what_it_shows(dialect):
    process = start_python(RUN, REPOSITORY / "tests" / "docstring_examples.py", dialect)
    output, errors = process.communicate(timeout=600)
    assert process.returncode == 0, output + errors
    written = sum(len(re.findall(r"^ *>>> ", node.value, re.MULTILINE)) for *_, node in examples_of(dialect))
    assert int(output.split()[-1]) == written


def test_the_generated_pages(tmp_path):
    output_of(start_python(RUN, REPOSITORY / "docs" / "generate.py", tmp_path))
    reference, coverage = ((tmp_path / name).read_text("utf-8") for name in ("reference/paddle.md", "coverage.md"))
    assert "- `try_import(module_name, err_msg=None)`: Import an optional module" in reference
    assert re.search(r"Importable, but not built: [^\n]*CUDAExtension", reference)
    assert " at 0x" not in reference
    assert "`paddle.utils.cpp_extension.setup` (3)" in coverage and "`paddle.concat`" not in coverage
    assert re.search(r"\| paddle \| \d+ of 430 \|", coverage)
    written, fresh = ((folder / "compatibility.md").read_text("utf-8") for folder in (REPOSITORY / "docs", tmp_path))
    assert "`FLAGS_use_mkldnn`" in fresh and "`shard_tensor`" in fresh
    assert written == fresh, "Run `python docs/generate.py`."


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_link_leads_to_a_file_and_a_heading():
    pages = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md"), *REPOSITORY.glob("docs/usage/*.md")]
    links = [(page, *link) for page in pages for link in re.findall(LINK, page.read_text("utf-8"))]
    assert len(links) > 50
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {path}#{anchor}"
