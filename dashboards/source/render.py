"""Prints the dashboard as JSON. config/generate.sh runs it.

Usage: render.py grafana|plutono
"""

from __future__ import annotations

import json
import sys
from string import ascii_uppercase
from typing import Any

from model import Column, Graph, Level, Panel, Stat, Table
from panels import SECTIONS

Json = dict[str, Any]
GRID_WIDTH = 24


class Grafana:
    schema_version = 39
    datasource: Json | str = {"type": "prometheus", "uid": "${datasource}"}
    coloured_cell: Json = {"cellOptions": {"type": "color-background", "mode": "basic"}}
    tooltip: Json = {"tooltip": {"mode": "multi", "sort": "desc"}}

    def names(self, names: dict[str, str]) -> list[Json]:
        return [{"type": "value", "options": {value: {"text": text} for value, text in names.items()}}]


class Plutono(Grafana):
    """Gardener's fork of Grafana 7.5. It leaves a panel blank whose data source is an object."""

    schema_version = 27
    datasource = "${datasource}"
    coloured_cell = {"displayMode": "color-background"}
    tooltip = {"tooltipOptions": {"mode": "multi"}}

    def names(self, names: dict[str, str]) -> list[Json]:
        return [{"type": 1, "value": value, "text": text} for value, text in names.items()]


def scale(program: Grafana, levels: tuple[Level, ...]) -> Json:
    steps = [{"value": level.start, "color": level.colour} for level in levels]
    names = {f"{level.start:d}": level.name for level in levels if level.name}
    return {
        "color": {"mode": "thresholds"},
        "thresholds": {"mode": "absolute", "steps": steps},
        "mappings": program.names(names) if names else [],
    }


def stat(program: Grafana, panel: Stat) -> Json:
    named = {"textMode": "value_and_name", "justifyMode": "auto", "text": {"titleSize": 14, "valueSize": 26}}
    return {
        "type": "stat",
        "fieldConfig": {"defaults": {"unit": "none", **scale(program, panel.levels)}, "overrides": []},
        "options": {
            "colorMode": "background",
            "graphMode": "none",
            **(named if panel.queries[0].legend else {"textMode": "value", "justifyMode": "center"}),
            "reduceOptions": {"calcs": ["lastNotNull"]},
        },
    }


def override(program: Grafana, column: Column) -> Json:
    properties: Json = {"custom.width": column.width} if column.width else {}
    if column.unit != "string":
        properties |= {"unit": column.unit, "decimals": column.decimals, "mappings": []}
        if column.levels:
            properties |= scale(program, column.levels)
            properties |= {f"custom.{key}": value for key, value in program.coloured_cell.items()}
        properties["mappings"] += program.names({"Infinity": "-", "-Infinity": "-"})
    return {
        "matcher": {"id": "byName", "options": column.title or column.source},
        "properties": [{"id": key, "value": value} for key, value in properties.items()],
    }


def table(program: Grafana, panel: Table) -> Json:
    sources = [column.source for column in panel.columns]
    organize = {
        "excludeByName": {name: True for name in ["Time", "job", "namespace", "machine"] if name not in sources},
        "indexByName": {source: index for index, source in enumerate(sources)},
        "renameByName": {column.source: column.title for column in panel.columns if column.title},
    }
    merge = [{"id": "merge", "options": {}}] if len(panel.queries) > 1 else []
    return {
        "type": "table",
        "transformations": [*merge, {"id": "organize", "options": organize}],
        "fieldConfig": {
            # With any other unit, an owner called 007 would be shown as 7.
            "defaults": {"unit": "string", "custom": {"align": "left"}},
            "overrides": [override(program, column) for column in panel.columns],
        },
        "options": {"sortBy": [{"displayName": key.lstrip("-"), "desc": key[0] == "-"} for key in panel.order]},
    }


def graph(program: Grafana, panel: Graph) -> Json:
    custom = {"fillOpacity": 10, "showPoints": "auto", "lineInterpolation": "stepAfter"}
    decimals = {} if panel.decimals is None else {"decimals": panel.decimals}
    defaults = {"unit": panel.unit, **decimals, "min": 0, "color": {"mode": "palette-classic"}, "custom": custom}
    legend = {"displayMode": "list", "placement": "bottom", "showLegend": True, "calcs": []}
    return {
        "type": "timeseries",
        "fieldConfig": {"defaults": defaults, "overrides": []},
        "options": {"legend": legend, **program.tooltip},
    }


def render(program: Grafana, panel: Panel) -> Json:
    asks: Json
    if isinstance(panel, Stat):
        body, asks = stat(program, panel), {"instant": True}
    elif isinstance(panel, Table):
        body, asks = table(program, panel), {"instant": True, "format": "table"}
    else:
        assert isinstance(panel, Graph)
        body, asks = graph(program, panel), {"range": True}
    targets = [
        {"refId": name, "expr": query.expression, "legendFormat": query.legend, **asks}
        for name, query in zip(ascii_uppercase, panel.queries)
    ]
    head = {"title": panel.title, "description": panel.description, "datasource": program.datasource}
    return {**head, "targets": targets, **body}


def laid_out(program: Grafana) -> list[Json]:
    placed: list[Json] = []
    x = y = 0
    for section in SECTIONS:
        heading = {"type": "row", "title": section.title, "collapsed": False, "panels": []}
        items = [(heading, (GRID_WIDTH, 1))] if section.title else []
        for item, (width, height) in items + [(render(program, panel), panel.size) for panel in section.panels]:
            placed.append({"id": len(placed) + 1, "gridPos": {"x": x, "y": y, "w": width, "h": height}, **item})
            x += width
            assert x <= GRID_WIDTH, f"{item['title']} does not fit its line"
            if x == GRID_WIDTH:
                x, y = 0, y + height
    return placed


def variable(program: Grafana, label: str, series: str) -> Json:
    return {
        "type": "query",
        "name": label,
        "label": label.capitalize(),
        "datasource": program.datasource,
        "query": f"label_values({series}, {label})",
        "refresh": 2,
        "sort": 1,
        "multi": True,
        "includeAll": True,
        "allValue": ".*",
        "current": {"text": "All", "value": "$__all"},
    }


def dashboard(program: Grafana) -> Json:
    variables = [
        {"type": "datasource", "name": "datasource", "label": "Data source", "query": "prometheus", "refresh": 1},
        variable(program, "cluster", "machine_preserver_build_info"),
        variable(program, "pool", 'machine_preserver_pool_paused{cluster=~"$cluster"}'),
    ]
    return {
        "uid": "machine-preserver",
        "title": "Machine Preserver",
        "description": "The machines that are held for debugging, and the controller that holds them.",
        "tags": ["kubernetes", "machine-preserver"],
        "schemaVersion": program.schema_version,
        "graphTooltip": 1,
        "refresh": "1m",
        "time": {"from": "now-24h", "to": "now"},
        "annotations": {"list": []},
        "templating": {"list": variables},
        "panels": laid_out(program),
    }


if __name__ == "__main__":
    print(json.dumps(dashboard({"grafana": Grafana, "plutono": Plutono}[sys.argv[1]]()), indent=1))
