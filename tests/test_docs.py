import re

import pytest

from whm_core.batch.shipped import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_examples(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)
    namespace = {}
    exec("\n".join(blocks), namespace)
    return namespace


def test_the_retriever_pages_examples_run():
    assert set(run_examples("docs/your-retriever.md")["scores"]["variant"]) == {"ridge"}


def test_the_pfrp_pages_example_runs():
    assert run_examples("docs/pfrp.md")["forecast"].shape == (8, 24)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_parameter_files_exist(page):
    text = page.read_text("utf-8")
    links = [page.parent / link for link in re.findall(r"\]\((?!https?:)([^)#]+)", text)]
    files = [ROOT / path for path in re.findall(r"params/\w+/\w+\.yaml", text)]
    assert [path for path in (*links, *files) if not path.exists()] == []
