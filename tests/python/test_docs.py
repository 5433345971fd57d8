"""The manual's links and paths lead somewhere, and it stays short."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]
SOURCE_FOLDERS = [
    "bench",
    "ci",
    "corpora",
    "docs",
    "engine",
    "faults",
    "kernels",
    "server",
    "sim",
    "tests",
    ".github",
]
MOST_WORDS = 24_000

# From the start of a word, so that build/bin/... and a URL's path are passed over.
PATH = re.compile(rf"(?<![\w./-])(?:{'|'.join(map(re.escape, SOURCE_FOLDERS))})/[\w./*-]*")
FENCE = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)


def prose_of(page):
    return FENCE.sub("", page.read_text())


def anchors_of(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    return [link for link in re.findall(r"\]\(([^)]+)\)", prose_of(page)) if "://" not in link]


def leads_somewhere(link, folder, page=None):
    name, _, anchor = link.partition("#")
    target = folder / name if name else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_paths_exist(page):
    assert [link for link in links_of(page) if not leads_somewhere(link, page.parent, page)] == []
    paths = {path.rstrip("./") for path in PATH.findall(page.read_text())}
    assert sorted(path for path in paths if not any(ROOT.glob(path))) == []


def test_the_index_and_the_readme_list_every_page():
    for index in (ROOT / "docs/README.md", ROOT / "README.md"):
        listed = {index.parent / link for link in links_of(index)} | {index}
        assert set(MANUAL) - listed == set(), index


def test_pages_that_the_code_names_exist():
    broken = [
        f"{source.relative_to(ROOT)}: {link}"
        for folder in set(SOURCE_FOLDERS) - {"docs"}
        for source in (ROOT / folder).rglob("*")
        if source.is_file() and not {"data", "__pycache__"} & set(source.relative_to(ROOT).parts)
        for link in re.findall(rb"(?<![\w/])docs/[\w-]+\.md(?:#[\w-]+)?", source.read_bytes())
        if not leads_somewhere(link.decode(), ROOT)
    ]
    assert broken == []


def test_the_manual_is_short():
    assert sum(len(page.read_text().split()) for page in MANUAL) <= MOST_WORDS
