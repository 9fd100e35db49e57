"""Draws a comparison as an SVG bar chart of cria's speed over the best peer's."""

from dataclasses import dataclass
from html import escape

LINE, LABELS, BARS = 18, 290, 400  # pixels


@dataclass
class Row:
    model: str
    test: str
    speeds: list[float]  # cria's first; 0 where a program cannot run the test

    @property
    def ratio(self) -> float:
        """0 unless every peer ran the test, since the one that did not may be the best."""
        ours, *peers = self.speeds
        return ours / max(peers) if all(peers) else 0


def text(x: float, y: float, words: str, extra: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{extra}>{escape(words)}</text>'


def draw(rows: list[Row]) -> str:
    rows = [row for row in rows if row.ratio]
    unit = BARS / max([1, *(row.ratio for row in rows)])
    shapes = [text(10, LINE, "cria's speed over the best peer's; the line is a tie")]
    y = LINE
    for test in dict.fromkeys(row.test for row in rows):
        shapes.append(text(10, y + 1.5 * LINE, test, ' font-weight="bold"'))
        y += LINE // 2
        for row in (row for row in rows if row.test == test):
            y += LINE
            width, fill = row.ratio * unit, "#6aa9d8" if row.ratio >= 1 else "#e59866"
            shapes += [
                text(LABELS - 8, y, row.model, ' text-anchor="end"'),
                f'<rect x="{LABELS}" y="{y - 11}" width="{width:.0f}" height="14" fill="{fill}"/>',
                text(LABELS + width + 6, y, f"{row.ratio:.2f}"),
            ]
    shapes.append(f'<path d="M{LABELS + unit:.0f} {1.5 * LINE}V{y + 8}" stroke="#222"/>')
    size = f'width="{LABELS + BARS + 50}" height="{y + LINE}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
