import re

import pytest

from whm_core.batch.shipped import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_retriever_pages_examples_run():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/your-retriever.md").read_text(), re.S)
    namespace = {}
    exec("\n".join(blocks), namespace)
    assert set(namespace["scores"]["variant"]) == {"ridge"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_parameter_files_exist(page):
    text = page.read_text()
    links = [page.parent / link for link in re.findall(r"\]\((?!https?:)([^)#]+)", text)]
    files = [ROOT / path for path in re.findall(r"params/\w+/\w+\.yaml", text)]
    assert [path for path in (*links, *files) if not path.exists()] == []
