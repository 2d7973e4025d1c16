"""Writes Sphinx's source directory. The README is the landing page; its tables are the menu."""

import os
import re
import shutil
from pathlib import Path
from urllib.parse import quote, unquote

import nbformat

from mlekit.progress import track_progress
from tools.site.notebooks import prepare_notebook
from tools.site.reference import build_reference_pages

ROOT = Path(__file__).parents[2]
PAGE_PATTERNS = "README.md", "CHANGELOG.md", "docs/*.md", "lessons/*.ipynb", "sets/*.ipynb"
# Code comes first, so that a link is only matched outside it.
LINK_PATTERN = re.compile(
    r"```.*?```|`[^`\n]*`|(!?)\[((?:[^\[\]]|\[[^\]]*\])*)\]\(([^)\s:]+)\)", re.DOTALL
)


def write_pages(directory: Path, repository: str | None) -> None:
    """Write every page into `directory`. With a GitHub `repository`, notebooks link to Binder."""
    paths = [path for pattern in PAGE_PATTERNS for path in sorted(ROOT.glob(pattern))]
    for path in track_progress(paths, "Writing pages"):
        if path.suffix == ".md":
            text = _resolve_links(path.read_text(encoding="utf-8"), path, paths, directory)
            text += _build_navigation(text) if path.name == "README.md" else ""
        else:
            notebook = nbformat.read(path, as_version=4)
            for cell in notebook.cells:
                if cell.cell_type == "markdown":
                    cell.source = _resolve_links(cell.source, path, paths, directory)
            prepare_notebook(notebook, _build_notebook_links(path, directory, repository))
            text = nbformat.writes(notebook)
        _write_text(directory / _get_page_path(path), text)
    for name, text in build_reference_pages().items():
        _write_text(directory / "api" / name, text)


def _get_page_path(path: Path) -> Path:
    return Path("index.md") if path == ROOT / "README.md" else path.relative_to(ROOT)


def _resolve_links(text: str, page: Path, pages: list[Path], directory: Path) -> str:
    """Point each link at a page of the site. A link to an unpublished file loses its target."""

    def resolve_link(match: re.Match[str]) -> str:
        if match[3] is None:
            return match[0]
        name, _, anchor = match[3].partition("#")
        # A student's problem sets and lessons are in one directory, and link to each other so.
        siblings = [path for path in pages if path.suffix == ".ipynb" and path.name == name]
        target = siblings[0] if siblings else (page.parent / name).resolve() if name else page
        if not target.exists():
            raise FileNotFoundError(f"{page.name} links to {name}, which does not exist.")
        relative_path = _get_page_path(target)
        if match[1]:
            (directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(target, directory / relative_path)
        elif target.is_file() and (relative_path.parts[0] == "mlekit" or target.name == "LICENSE"):
            relative_path = _write_source_page(target, directory)
        elif target not in pages:  # such as an instructor's key
            return match[2]
        # Jupyter keeps a heading's case and punctuation in its anchor, and MyST does not.
        slug = re.sub(r"[^\w\- ]", "", unquote(anchor).lower())
        href = Path(os.path.relpath(relative_path, _get_page_path(page).parent)).as_posix()
        return f"{match[1]}[{match[2]}]({href if name else ''}{'#' * bool(slug)}{slug})"

    return LINK_PATTERN.sub(resolve_link, text)


def _write_source_page(path: Path, directory: Path) -> Path:
    name, language = path.relative_to(ROOT).as_posix(), "python" if path.suffix == ".py" else "text"
    code = path.read_text(encoding="utf-8")
    header = "---\norphan: true\nnosearch: true\n---"
    _write_text(directory / f"{name}.md", f"{header}\n# `{name}`\n\n````{language}\n{code}````\n")
    return Path(f"{name}.md")


def _build_notebook_links(path: Path, directory: Path, repository: str | None) -> str:
    links = [f"{{download}}`Download this notebook </{os.path.relpath(path, directory)}>`"]
    if repository:
        if not (
            match := re.fullmatch(r"https://github\.com/([\w.-]+/[\w.-]+?)(\.git)?/?", repository)
        ):
            raise ValueError(
                f"--repository must be https://github.com/OWNER/NAME, not {repository!r}."
            )
        notebook = quote(path.relative_to(ROOT).as_posix(), safe="")
        links.append(
            f"[Run it on Binder](https://mybinder.org/v2/gh/{match[1]}/HEAD?labpath={notebook})"
        )
    return " · ".join(links)


def _build_navigation(readme: str) -> str:
    """Return a toctree for each part in the README's table of lessons, and for the other pages."""
    sections: dict[str, list[str]] = {"Start": []}
    rows = re.findall(r"^\|.*?(?:\*\*(.*?)\*\*|\((lessons/\w+)\.ipynb\))", readme, re.MULTILINE)
    for part, lesson in rows:
        if part:
            sections[part] = []
        else:
            sections[next(reversed(sections))].append(lesson)
    sections["Problem sets"] = [f"sets/{path.stem}" for path in sorted(ROOT.glob("sets/*.ipynb"))]
    sections["Manual"] = re.findall(r"^\| \[.*?\]\((docs/[\w-]+)\.md\)", readme, re.MULTILINE)
    sections["Reference"] = ["api/index", "CHANGELOG"]
    return "".join(
        f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{'\n'.join(entries)}\n```\n"
        for caption, entries in sections.items()
    )


def _write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
