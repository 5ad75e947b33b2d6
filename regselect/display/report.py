"""A report of headings, paragraphs and tables, rendered as text, HTML or LaTeX. It knows no statistics."""

import html
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from wcwidth import wcswidth, wcwidth

WIDTH = 120


@dataclass(frozen=True)
class Grid:
    """A table of text. A row of None stands for rows that are left out."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str] | None]
    left: Sequence[int] = ()  # the columns that hold words; the others are aligned right
    chosen: int | None = None
    best: set[tuple[int, int]] = field(default_factory=set)


@dataclass(frozen=True)
class Paragraphs:
    title: str
    lines: Sequence[str]
    code: bool = False


@dataclass(frozen=True, repr=False)
class Report:
    """Prints as text, and shows as HTML in a notebook."""

    title: str
    parts: Sequence[Grid | Paragraphs]

    def as_text(self) -> str:
        """Plain text, at most 120 columns wide."""
        lines = [*_wrap(self.title), "=" * min(WIDTH, _width(_printable(self.title)))]
        for part in self.parts:
            lines += ["", *_wrap(part.title)] if part.title else []
            if isinstance(part, Grid):
                lines += _text_grid(part)
            else:
                lines += [line for text in part.lines for line in _wrap(text, "  " * bool(part.title))]
        return "\n".join(lines)

    def as_html(self) -> str:
        """An HTML fragment that takes its colours from the page, so it suits light and dark themes."""
        pieces = [f'<div style="font-weight:600;font-size:1.15em">{_html(self.title)}</div>']
        for part in self.parts:
            if part.title:
                pieces.append(f'<div style="font-weight:600;margin-top:0.8em">{_html(part.title)}</div>')
            if isinstance(part, Grid):
                pieces.append(_html_grid(part))
            else:
                style = ' style="font-family:monospace"' * part.code
                pieces += [f"<div{style}>{_html(line)}</div>" for line in part.lines]
        # The classes keep MathJax from reading a name's dollar signs as mathematics.
        opening = (
            '<div class="regselect tex2jax_ignore mathjax_ignore" style="line-height:1.45;overflow-wrap:anywhere">'
        )
        return "\n".join([opening, *pieces, "</div>"])

    def as_latex(self) -> str:
        """A LaTeX fragment. It needs the booktabs and graphicx packages."""
        pieces = [rf"\bigskip\noindent\textbf{{\large {_latex(self.title)}}}"]
        for part in self.parts:
            if part.title:
                pieces.append(rf"\medskip\noindent\textbf{{{_latex(part.title)}}}\nopagebreak")
            if isinstance(part, Grid):
                pieces.append(_latex_grid(part))
            else:
                font = r"\ttfamily" * part.code
                pieces += [rf"{{\noindent\raggedright{font}{{}}{_latex(line)}\par}}" for line in part.lines]
        return "\n\n".join(pieces) + "\n"

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()


class Reported:
    """A result that prints, and shows in a notebook, as its summary."""

    __slots__ = ()

    def summary(self) -> Report:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def numbers(values: Iterable[float], digits: int = 5) -> list[str]:
    """A column of numbers with a common count of decimals, or in scientific notation if they need it."""
    values = list(values)
    sizes = sorted(abs(value) for value in values if math.isfinite(value) and value)
    typical = sizes[len(sizes) // 2] if sizes else 1.0
    if sizes and (sizes[-1] >= 1e10 or typical < 1e-4):
        return ["" if math.isnan(value) else f"{value:.{digits - 1}e}" for value in values]
    decimals = max(0, digits - 1 - math.floor(math.log10(typical)))
    return ["" if math.isnan(value) else f"{value:z.{decimals}f}" for value in values]


def told_apart(values: Iterable[float], digits: int, decimals: int = 0) -> list[str]:
    """As `numbers`, with at least so many decimals, and up to three digits more where values would look alike."""
    values = list(values)
    distinct = len({f"{value:.9g}" for value in values})
    for more in range(12):
        cells = numbers(values, digits + more)
        shown = min((len(cell.partition(".")[2]) for cell in cells if cell[-1:].isdigit()), default=decimals)
        if shown >= decimals and (len(set(cells)) >= distinct or more >= 3):
            break
    return cells


def number(value: float, digits: int = 5) -> str:
    """One number, to so many significant digits."""
    return numbers([value], digits)[0] if value else "0"


def shorten(text: str, most: int) -> str:
    """Printable text within `most` columns. The middle goes, since names often differ at their ends."""
    text = _printable(text)
    if _width(text) <= most:
        return text
    tail = next(_chunks(text[::-1], (most - 3) // 3))[::-1]
    return next(_chunks(text, most - 3 - _width(tail))) + "..." + tail


def _printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def _width(text: str) -> int:
    return len(text) if text.isascii() else max(wcswidth(text), 0)


def _chunks(text: str, most: int) -> Iterator[str]:
    start = used = 0
    for i, character in enumerate(text):
        used += max(wcwidth(character), 0)
        if used > most:
            yield text[start:i]
            start, used = i, wcwidth(character)
    yield text[start:]


def _wrap(text: str, indent: str = "") -> list[str]:
    """textwrap counts characters, and Japanese ones take two columns."""
    lines = [indent]
    for word in (chunk for whole in _printable(text).split(" ") for chunk in _chunks(whole, WIDTH - 6)):
        if _width(lines[-1]) + _width(word) > WIDTH:
            lines.append(indent + "  ")
        lines[-1] += word + " "
    return [line.rstrip() for line in lines]


def _text_grid(grid: Grid) -> list[str]:
    starred = {column for _, column in grid.best}
    rows = [
        row
        and [_printable(cell) + ("*" if (i, j) in grid.best else " " * (j in starred)) for j, cell in enumerate(row)]
        for i, row in enumerate([grid.header, *grid.rows], start=-1)
    ]
    widths = [max(_width(row[j]) for row in rows if row) for j in range(len(grid.header))]
    for j in sorted(grid.left, key=lambda j: -widths[j]):
        widths[j] = min(widths[j], max(10, widths[j] + WIDTH - sum(widths) - 2 * len(widths)))

    def cell(text: str, j: int) -> str:
        text = shorten(text, widths[j])
        padding = " " * (widths[j] - _width(text))
        return text + padding if j in grid.left else padding + text

    return [
        (("> " if i == grid.chosen else "  ") + ("  ".join(map(cell, row, range(len(row)))) if row else "...")).rstrip()
        for i, row in enumerate(rows, start=-1)
    ]


def _html(text: str) -> str:
    return html.escape(_printable(text))


def _html_grid(grid: Grid) -> str:
    def cell(tag: str, text: str, i: int, j: int) -> str:
        side = "left" if j in grid.left else "right;white-space:nowrap"
        rule = ";border-bottom:1px solid rgba(128,128,128,0.7)" * (tag == "th")
        side += ";white-space:pre" * text.startswith(" ")
        content = f"<b><u>{_html(text)}</u></b>" if (i, j) in grid.best else _html(text)
        return f'<{tag} style="padding:1px 0.7em;text-align:{side}{rule}">{content}</{tag}>'

    lines = [
        '<table style="border-collapse:collapse;margin:0.2em 0;table-layout:auto;font-variant-numeric:tabular-nums">'
    ]
    lines.append(
        f"<thead><tr>{''.join(cell('th', text, -1, j) for j, text in enumerate(grid.header))}</tr></thead><tbody>"
    )
    for i, row in enumerate(grid.rows):
        gap = f'<td colspan="{len(grid.header)}" style="padding:0 0.7em;text-align:left;line-height:1">&#8943;</td>'
        cells = "".join(cell("td", text, i, j) for j, text in enumerate(row)) if row else gap
        lines.append(f'<tr style="background:{"rgba(66,133,244,0.28)" if i == grid.chosen else "none"}">{cells}</tr>')
    return "\n".join([*lines, "</tbody></table>"])


_LATEX = str.maketrans(
    {
        **{mark: "\\" + mark for mark in "&%$#_{}"},
        **{mark: f"{{{mark}}}" for mark in "[]*-"},  # these would join a line break, or each other
        **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"},
        **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r'\texttt{"}'},
    }
)


def _latex(text: str) -> str:
    return _printable(text).translate(_LATEX)


def _latex_grid(grid: Grid) -> str:
    def cell(text: str, i: int, j: int) -> str:
        indent, text = r"\quad " * text.startswith(" "), _latex(text.lstrip(" "))
        text = indent + text if j in grid.left else text.replace("{-}", "$-$").replace("inf", r"$\infty$")
        text = rf"\underline{{{text}}}" if (i, j) in grid.best else text
        return rf"\textbf{{{text}}}" if i == grid.chosen else text

    def line(row: Sequence[str] | None, i: int) -> str:
        return (" & ".join(cell(text, i, j) for j, text in enumerate(row)) if row else r"$\cdots$") + r" \\"

    return "\n".join(
        [
            r"\noindent\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{''.join('l' if j in grid.left else 'r' for j in range(len(grid.header)))}}}",
            *(r"\toprule", line(grid.header, -1), r"\midrule"),
            *(line(row, i) for i, row in enumerate(grid.rows)),
            *(r"\bottomrule", r"\end{tabular}}"),
        ]
    )
