"""Ratios as horizontal bars from 1, on a logarithmic axis, in SVG."""

import math
from collections.abc import Callable, Iterator, Sequence
from html import escape

WIDTH, LEFT, RIGHT, TOP, BOTTOM = 760, 190, 60, 84, 16
ROW, BAR, GROUP_GAP = 19, 13, 9
AHEAD, BEHIND, INK, FAINT, GRID = "#2a78b8", "#d9622b", "#1f2328", "#59636e", "#e1e4e8"

# Room for the label of the shortest bar, as a factor on the axis.
LABEL_ROOM = 1.3

Group = dict[str, float]


def bar_chart(title: str, subtitle: str, groups: Sequence[Group]) -> str:
    ratios = [ratio for group in groups for ratio in group.values()]
    lowest = math.floor(math.log2(min(1, *ratios) / LABEL_ROOM))
    highest = math.ceil(math.log2(max(2, *ratios)))
    bottom = TOP + ROW * len(ratios) + GROUP_GAP * (len(groups) - 1)

    def position(ratio: float) -> float:
        return LEFT + (math.log2(ratio) - lowest) / (highest - lowest) * (WIDTH - LEFT - RIGHT)

    def line(ratio: float, colour: str) -> str:
        return f'<path d="M{position(ratio):.1f} {TOP - 6}V{bottom + 4}" stroke="{colour}"/>'

    ticks = [2.0**power for power in range(lowest, highest + 1)]
    height = bottom + BOTTOM
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12" fill="{INK}">',
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        _text(20, 28, title, 'font-size="16" font-weight="bold"'),
        _text(20, 47, subtitle, f'fill="{FAINT}"'),
        *(line(tick, GRID) for tick in ticks),
        *(
            _text(
                position(tick),
                TOP - 12,
                f"{tick:g}\N{MULTIPLICATION SIGN}",
                f'text-anchor="middle" fill="{FAINT}"',
            )
            for tick in ticks
        ),
        *_bars(groups, position),
        line(1, INK),
        "</svg>\n",
    ]
    return "\n".join(parts)


def _bars(groups: Sequence[Group], position: Callable[[float], float]) -> Iterator[str]:
    y = TOP
    for group in groups:
        for name, ratio in group.items():
            left, right = sorted((position(1), position(ratio)))
            colour, x, anchor = (
                (AHEAD, right + 5, "start") if ratio >= 1 else (BEHIND, left - 5, "end")
            )
            baseline = y + BAR - 2
            yield _text(LEFT - 12, baseline, name, 'text-anchor="end"')
            yield (
                f'<rect x="{left:.1f}" y="{y}" width="{right - left:.1f}" height="{BAR}" '
                f'fill="{colour}"/>'
            )
            yield _text(x, baseline, f"{ratio:.2f}", f'text-anchor="{anchor}"')
            y += ROW
        y += GROUP_GAP


def _text(x: float, y: float, text: str, style: str) -> str:
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(text)}</text>'
