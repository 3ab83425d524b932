"""The README's chart: the headline ratios as bars on a logarithmic scale, in SVG."""

import html
import math
import re
from typing import Any

HEADLINES = re.compile(
    r"(build|walk in postorder|rewrite every leaf), balanced, 100,\d+ nodes"
    r"|load and save .*|to_call_dominant.*|simplify a sum .* 10 rules|import"
    r"|(speed_fedavg_\w+|fedavg_cnn|kmeans|CNN of).* clients \(.*"
)
_WIDTH, _LABELS, _DECADE, _ROW = 920, 400, 120, 24


def chart(records: list[dict[str, Any]]) -> str:
    bars = [
        (each["title"], peer["name"], peer["ratios"][0])
        for each in records
        for peer in each["contenders"]
        if peer["ratios"] and HEADLINES.fullmatch(each["title"]) and "hand" not in peer["name"]
    ]
    bottom = 40 + _ROW * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {bottom + 28}" '
        'font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        _text(_LABELS, 22, "Times faster than the peer", 'font-weight="bold"'),
    ]
    for decade in range(4):
        x = _LABELS + decade * _DECADE
        parts.append(f'<path d="M{x} 34V{bottom}" stroke="#ddd"/>')
        parts.append(_text(x, bottom + 18, f"{10**decade:,}x", 'text-anchor="middle" fill="#666"'))
    for index, (title, peer, ratio) in enumerate(bars):
        y, length = 40 + _ROW * index, max(1, round(_DECADE * math.log10(ratio)))
        parts.append(_text(_LABELS - 10, y + 13, title, 'text-anchor="end"'))
        parts.append(f'<rect x="{_LABELS}" y="{y}" width="{length}" height="17" fill="#2b7a78"/>')
        figure = f"{ratio:,.0f}" if ratio >= 10 else f"{ratio:.1f}"
        parts.append(_text(_LABELS + length + 6, y + 13, f"{figure}x {peer}", ""))
    return "\n".join([*parts, "</svg>\n"])


def _text(x: int, y: int, text: str, attributes: str) -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{html.escape(text)}</text>'
