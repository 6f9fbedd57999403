"""Bar charts as one SVG. It has no background, and its colours read on a light page and on a dark one."""

from html import escape

_WIDTH, _BARS_AT, _BARS_WIDTH, _ROW = 760, 230, 440, 22
_TEXT, _OURS, _OTHERS = "#768390", "#2f81f7", "#9aa4af"


def bar_charts(panels, caption):
    """`panels` maps a title to each bar's label and value. Every panel is linear, from zero."""
    shapes, y = [], 0

    def text(x, content, attributes=""):
        shapes.append(f'<text x="{x:.0f}" y="{y}" {attributes}>{escape(content)}</text>')

    for title, bars in panels.items():
        y += _ROW
        text(0, title, 'font-weight="bold"')
        for label, value in bars.items():
            y += _ROW
            width = max(_BARS_WIDTH * value / max(bars.values()), 1) if value > 0 else 1
            colour = _OURS if label.startswith("Holdgate") else _OTHERS
            shapes.append(
                f'<rect x="{_BARS_AT}" y="{y - 12}" width="{width:.1f}" height="15" fill="{colour}"/>'
            )
            text(_BARS_AT - 8, label, 'text-anchor="end"')
            text(_BARS_AT + width + 6, f"{value:,.{1 if value < 100 else 0}f}")
        y += _ROW // 2
    y += _ROW
    text(0, caption, 'font-size="11"')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" viewBox="0 0 {_WIDTH} {y + 10}" role="img" '
        f'font-family="system-ui, sans-serif" font-size="13" fill="{_TEXT}">\n'
        f"<title>{escape('; '.join(panels))}</title>\n" + "\n".join(shapes) + "\n</svg>\n"
    )
