"""The summary of every result: HTML in a notebook, text elsewhere, and LaTeX on request."""

import html
import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from mlekit.display import markup
from mlekit.errors import make_printable, validate_count

COLLAPSED_GROUP_ROWS = 3  # rows that remain visible in a collapsed group


def format_number(value: float, digits: int = 4) -> str:
    """Format `value` with `digits` decimals, or more if two significant digits need them.

    >>> format_number(0.13090), format_number(-0.00060), format_number(-21770.3078)
    ('0.1309', '-0.00060', '-21770.31')
    >>> format_number(2.1e-9), format_number(math.nan)
    ('2.10e-09', '')
    """
    magnitude, digits = abs(value), validate_count("digits", digits, 0, 17)
    if math.isnan(value):
        return ""
    if magnitude and not 1e-6 <= magnitude < 1e9:
        return f"{value:.2e}"
    min_decimals = 1 - math.floor(math.log10(magnitude)) if magnitude else 0
    return f"{value:z.{min(digits, 2) if magnitude >= 1000 else max(digits, min_decimals)}f}"


def format_pvalue(value: float) -> str:
    """Format a p-value to three decimals.

    >>> format_pvalue(0.0412), format_pvalue(1e-9)
    ('0.041', '<0.001')
    """
    return "<0.001" if value < 0.0005 else "" if math.isnan(value) else f"{value:.3f}"


@dataclass(frozen=True)
class Table:
    """Rows of text under a header. A row whose first cell is empty continues the one above."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    footer: Sequence[Sequence[str]] = ()  # in LaTeX and HTML exports, the rows below a rule
    collapsible_groups: Mapping[str, list[str]] = field(default_factory=dict)

    def collapse_groups(self) -> Table:
        hidden = {
            name
            for members in self.collapsible_groups.values()
            for name in members[COLLAPSED_GROUP_ROWS + 1 :]
        }
        blanks = [""] * (len(self.header) - 1)
        placeholders = {
            members[COLLAPSED_GROUP_ROWS]: [
                f"… {len(members) - COLLAPSED_GROUP_ROWS:,} more of {stem}",
                *blanks,
            ]
            for stem, members in self.collapsible_groups.items()
        }
        rows = [placeholders.get(row[0], row) for row in self.rows if row[0] not in hidden]
        return replace(self, rows=rows, collapsible_groups={})


@dataclass(frozen=True, repr=False)
class Summary:
    """A title, header fields, tables and notes. Every string is plain text, never markup."""

    title: str
    tables: Sequence[Table] = ()
    header_fields: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()

    def in_full(self) -> Summary:
        """Expand the collapsed groups of dummies.

        Returns
        -------
        Summary
            A copy that shows every row.
        """
        return replace(
            self, tables=[replace(table, collapsible_groups={}) for table in self.tables]
        )

    def _get_displayed_content(self) -> tuple[list[Table], list[str]]:
        tables = [table.collapse_groups() for table in self.tables]
        if any(len(new.rows) < len(old.rows) for new, old in zip(tables, self.tables)):
            return tables, [*self.notes, "summary().in_full() shows every row."]
        return tables, list(self.notes)

    def __repr__(self) -> str:
        tables, notes = self._get_displayed_content()
        width = max(map(len, self.header_fields), default=0)
        fields = [f"{label:<{width}}  {value}" for label, value in self.header_fields.items()]
        blocks = ["\n".join([self.title, *fields]), *map(_render_text, tables)]
        blocks.append("\n".join(textwrap.fill(note, 88) for note in notes))
        return make_printable("\n\n".join(filter(None, blocks)))

    def _repr_html_(self) -> str:
        def format_row(cells: Sequence[str], tag: str = "td", align: str = "right") -> str:
            label, *rest = (html.escape(cell).replace("\n", "<br>") for cell in cells)
            style = "vertical-align:top;text-align:"
            others = "".join(f'<{tag} style="{style}{align}">{cell}</{tag}>' for cell in rest)
            return f'<tr><th style="{style}left">{label}</th>{others}</tr>'

        def format_table(head: str, body: str) -> str:
            style = "margin:0.4em 0;table-layout:auto"
            return f'<table style="{style}"><thead>{head}</thead><tbody>{body}</tbody></table>'

        tables, notes = self._get_displayed_content()
        parts = [f"<b>{html.escape(self.title)}</b>"] if self.title else []
        if self.header_fields:
            parts.append(
                format_table(
                    "", "".join(format_row(f, align="left") for f in self.header_fields.items())
                )
            )
        parts += [
            format_table(
                format_row(g.header, "th"), "".join(map(format_row, _join_continuation_rows(g)))
            )
            for g in tables
        ]
        parts += [f'<div style="max-width:46em">{html.escape(n)}</div>' for n in notes]
        # The classes keep MathJax from reading a dollar sign in a name as the start of a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def to_latex(self) -> str:
        """Export the summary as LaTeX.

        Returns
        -------
        str
            `tabular` environments with the notes below. They need no package.
        """
        return markup.render_latex(self._get_export_tables(), self.notes)

    def to_html(self) -> str:
        """Export the summary as HTML.

        Returns
        -------
        str
            HTML to save as a file, open in a browser and copy into Word.
        """
        return markup.render_html(self.title, self._get_export_tables(), self.notes)

    def to_frame(self) -> pd.DataFrame:
        """Export the main table.

        Returns
        -------
        pandas.DataFrame
            The cells of every row, as text.
        """
        table = self.tables[0] if self.tables else self._get_export_tables()[0]
        rows = [*table.rows, *table.footer]
        return pd.DataFrame(
            [row[1:] for row in rows], [row[0] for row in rows], list(table.header[1:])
        )

    def _get_export_tables(self) -> list[Table]:
        fields = [Table(["", ""], list(self.header_fields.items()))] * bool(self.header_fields)
        return self._get_displayed_content()[0] + fields


class SummaryMixin:
    """A result that shows its summary: as HTML in a notebook, and as text elsewhere."""

    def summary(self) -> Summary:
        raise NotImplementedError

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _join_continuation_rows(table: Table) -> list[Sequence[str]]:
    """Merge each continuation row into the row above, so that both share one stripe."""
    rows: list[Sequence[str]] = []
    for cells in [*table.rows, *table.footer]:
        if rows and not cells[0]:
            rows[-1] = [f"{above}\n{below}" for above, below in zip(rows[-1], cells)]
        else:
            rows.append(cells)
    return rows


def _render_text(table: Table) -> str:
    rows = [table.header, *table.rows, *table.footer]
    if max_stars := max((_count_stars(cell) for row in table.rows for cell in row[1:]), default=0):
        rows = [
            [row[0], *(cell + " " * (max_stars - _count_stars(cell)) for cell in row[1:])]
            for row in rows
        ]
    widths = [max(map(len, column)) for column in zip(*rows)]

    def format_line(cells: Sequence[str]) -> str:
        rest = (cell.rjust(width) for cell, width in zip(cells[1:], widths[1:]))
        return "  ".join([cells[0].ljust(widths[0]), *rest]).rstrip()

    return "\n".join(map(format_line, rows))


def _count_stars(cell: str) -> int:
    """Count the significance stars after a number, which are padded so that digits align."""
    return len(match[2]) if (match := markup.NUMBER.fullmatch(cell)) else 0
