"""What the docs point to is there."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
FOLDERS = ["assets", "benchmarks", "data_lake", "docs", "models", "pipelines", "tests"]
# data_lake/data is a working folder's lake.
SOURCE_PATH = re.compile(rf"(?<![\w/.-])(?!data_lake/data\b)(?:{'|'.join(FOLDERS)})/[\w/.-]*[\w/]")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"```.+?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@each_page
def test_each_relative_link_leads_to_a_file_and_a_heading(page):
    def is_broken(link):
        file, _, anchor = link.partition("#")
        target = page.parent / (file or page.name)
        return not target.exists() or (anchor and anchor not in anchors(target))

    assert list(filter(is_broken, re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)))) == []


@each_page
def test_each_source_path_and_file_name_exists(page):
    text = page.read_text("utf-8")
    assert [path for path in SOURCE_PATH.findall(text) if not (ROOT / path).exists()] == []
    names = {path.name for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")}
    assert set(re.findall(r"(?<!Save this as )`(\w+\.py)[` ]", text)) - names == set()


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\(docs/([\w-]+\.md)\)", prose(PAGES[0]))
    assert set(listed) == {page.name for page in ROOT.glob("docs/*.md")}
