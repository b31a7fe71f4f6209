"""Prints results, and keeps the manual's tables and chart in step with them."""

import csv
import json
from html import escape

from tests.benchmarks.jobs import MAIN, OTHERS


def _peers(results):
    """Yield each other contender with its figures and how many times as long as ours it takes."""
    (_, own), *others = results.items()
    for label, figures in others:
        yield label, figures, figures["seconds"] / own["seconds"]


def show(name, results):
    own = next(iter(results.values()))
    print(name)
    for label, figures, ratio in [(next(iter(results)), own, 1), *_peers(results)]:
        seconds, cpu, memory = figures["seconds"], figures["cpu_seconds"], figures["megabytes"]
        print(f"  {label:30}{seconds:8.3f} s{cpu:8.2f} CPU s{memory:7.0f} MB{ratio:7.2f}x", flush=True)
    if large := own.get("tenfold"):
        print(
            f"  {'at ten times the size':30}{large['seconds']:8.3f} s{'':14}{large['megabytes']:7.0f} MB",
            flush=True,
        )


def publish(name, results, folder):
    folder.mkdir(exist_ok=True)
    kept = folder / "results.json"
    everything = (json.loads(kept.read_text()) if kept.exists() else {}) | {name: results}
    kept.write_text(json.dumps(everything, indent=1) + "\n")
    for table, names in (("main", MAIN), ("others", OTHERS)):
        with (folder / f"{table}.csv").open("w", newline="") as stream:
            rows = (row for job in names if job in everything for row in _rows(job, everything[job]))
            csv.writer(stream, lineterminator="\n").writerows(rows)
    (folder / "chart.svg").write_text(_chart({job: everything[job] for job in MAIN if job in everything}))


def _rows(job, results):
    def cells(label, figures):
        large = f" ({figures['tenfold']['megabytes']:,.0f})" if "tenfold" in figures else ""
        seconds = f"{figures['seconds']:.{2 if figures['seconds'] > 0.2 else 3}f}"
        return [label.replace("\\", "\\\\"), seconds, f"{figures['megabytes']:,.0f}{large}"]

    yield [job, *cells(*next(iter(results.items()))), ""]
    for label, figures, ratio in _peers(results):
        yield ["", *cells(label, figures), f"{ratio:.{1 if ratio > 2 else 2}f}×"]


def _chart(jobs):
    """Bars of seconds, each job on its own scale."""
    shapes, y = [], 10
    for job, results in jobs.items():
        shapes.append(f'<text x="10" y="{y + 14}" font-weight="bold">{escape(job)}</text>')
        longest = max(figures["seconds"] for figures in results.values())
        for label, figures in results.items():
            y, width = y + 20, 400 * figures["seconds"] / longest
            colour = "#017cee" if label.startswith("this provider") else "#b4b9c0"
            shapes += [
                f'<text x="220" y="{y + 13}" text-anchor="end">{escape(label)}</text>',
                f'<rect x="228" y="{y + 1}" width="{width:.0f}" height="15" fill="{colour}"/>',
                f'<text x="{234 + width:.0f}" y="{y + 13}">{figures["seconds"]:.1f} s</text>',
            ]
        y += 30
    font = 'font-family="sans-serif" font-size="13"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" width="700" height="{y}" {font}>'
    return "\n".join([start, '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])
