"""Every link, anchor and repository path in the docs leads somewhere. It needs no build or root."""

import re
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
PAGES = [SOURCE / "README.md", SOURCE / "proto/README.md", *sorted(SOURCE.glob("docs/*.md"))]
# The docs also name what a build makes, which a fresh checkout does not have.
TOP_FOLDERS = {path.name for path in SOURCE.iterdir()
               if path.is_dir() and not path.name.startswith(("build", ".git"))}
BUILT_IN_PLACE = {"kmod/pmu_utils.ko"}


def without_fenced_blocks(text):
    """Those hold the output of programs, whose paths and # signs mean something else."""
    return re.sub(r"^```.*?^```", "", text, flags=re.M | re.S)


def anchors_in(text):
    """The anchors that GitHub gives to the headings."""
    anchors = set()
    for heading in re.findall(r"^#+ (.*)", without_fenced_blocks(text), re.M):
        plain = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        anchor = plain
        repeats = 0
        while anchor in anchors:
            repeats += 1
            anchor = f"{plain}-{repeats}"
        anchors.add(anchor)
    return anchors


def relative_links_in(text):
    prose = re.sub(r"`[^`\n]*`", "", without_fenced_blocks(text))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in link]


def is_broken(link, page):
    path, _, anchor = link.partition("#")
    destination = page.parent / path if path else page
    if not destination.exists():
        return True
    return bool(anchor) and anchor not in anchors_in(destination.read_text())


def repository_paths_in(text):
    """The paths that begin with one of the repository's folders. They may be globs."""
    paths = re.findall(r"(?<![\w./-])[\w.-]+/[\w./*-]*", without_fenced_blocks(text))
    return [path.rstrip(".") for path in paths if path.split("/")[0] in TOP_FOLDERS]


def is_missing(path):
    return path not in BUILT_IN_PLACE and not any(SOURCE.glob(path.rstrip("/")))


class Docs(unittest.TestCase):
    def test_every_link_and_anchor_exists(self):
        links = [(page, link) for page in PAGES for link in relative_links_in(page.read_text())]
        self.assertTrue(links)
        broken = [f"{page.relative_to(SOURCE)}: {link}"
                  for page, link in links if is_broken(link, page)]
        self.assertEqual(broken, [])

    def test_every_repository_path_exists(self):
        paths = [(page, path) for page in PAGES for path in repository_paths_in(page.read_text())]
        self.assertTrue(paths)
        missing = [f"{page.relative_to(SOURCE)}: {path}"
                   for page, path in paths if is_missing(path)]
        self.assertEqual(missing, [])

    def test_the_readme_lists_every_page(self):
        table = (SOURCE / "README.md").read_text().partition("\n## Docs\n")[2]
        listed = {SOURCE / link for link in relative_links_in(table)}
        self.assertEqual(listed, set(PAGES) - {SOURCE / "README.md"})

    def test_the_checks_find_mistakes(self):
        page = SOURCE / "README.md"
        text = "[a](#docs) [b](#no-such) [c](docs/no-such.md) [d](docs/design.md#no-such) `f[0](x)`"
        self.assertEqual([link for link in relative_links_in(text) if is_broken(link, page)],
                         ["#no-such", "docs/no-such.md", "docs/design.md#no-such"])
        text = "See `scripts/test --full`, docs/*.md, /usr/docs/x and daemon/no_such.cc."
        self.assertEqual([path for path in repository_paths_in(text) if is_missing(path)],
                         ["daemon/no_such.cc"])
