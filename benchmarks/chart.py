"""Draw docs/speed.svg from the first table of docs/performance.md."""

import math
import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
WIDTH, LEFT, DECADE, ROW, TOP = 760, 230, 150, 26, 44


def rows():
    """(workload, peer, ratio) for each row, whose ratio stands last and in bold."""
    table = re.search(r"(^\|.*\n)+", (DOCS / "performance.md").read_text(), re.MULTILINE)[0]
    for line in table.splitlines()[2:]:
        workload, _, peer, _, ratio = re.split(r" *\| *", line.replace("`", ""))[1:-1]
        yield workload, peer, float(ratio.strip("*\N{MULTIPLICATION SIGN}"))


def draw():
    found = sorted(rows(), key=lambda row: -row[2])
    bottom = TOP + ROW * len(found)
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 28}" '
        'font-family="sans-serif" font-size="13" fill="#222">'
    )
    yield '<rect width="100%" height="100%" fill="#fff"/>'
    yield f'<text x="{LEFT}" y="24" font-weight="bold">Times as fast as the peer (log scale)</text>'
    for power in range(3):
        x = LEFT + DECADE * power
        yield f'<path d="M{x} {TOP - 4}V{bottom}" stroke="#ddd"/>'
        yield f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">{10**power}&#215;</text>'
    for place, (workload, peer, ratio) in enumerate(found):
        y, length = TOP + ROW * place, round(DECADE * math.log10(ratio))
        yield f'<text x="{LEFT - 8}" y="{y + 14}" text-anchor="end">{escape(workload)}</text>'
        yield f'<rect x="{LEFT}" y="{y}" width="{length}" height="18" fill="#b5651d"/>'
        yield f'<text x="{LEFT + length + 6}" y="{y + 14}">{ratio:g}&#215; {escape(peer)}</text>'
    yield "</svg>\n"


if __name__ == "__main__":
    (DOCS / "speed.svg").write_text("\n".join(draw()))
