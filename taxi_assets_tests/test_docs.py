"""The manual's links, and the pages that messages name, lead somewhere."""

import re
from pathlib import Path

PROJECT = Path(__file__).parents[1]
PAGES = [*PROJECT.glob("*.md"), *PROJECT.glob("docs/**/*.md")]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, file, anchor))

    assert len(PAGES) > 10
    assert broken == []


def test_pages_that_the_code_names_exist():
    sources = [*PROJECT.glob("taxi_assets/**/*.py"), *PROJECT.glob("contracts/**/*.yaml")]
    named = {
        name
        for path in sources
        for name in re.findall(r"docs/[\w/-]+\.md", path.read_text("utf-8"))
    }

    assert named
    assert [name for name in named if not (PROJECT / name).exists()] == []
