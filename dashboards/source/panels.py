"""The dashboard. Its first section fills a screen of 1600 by 900."""

import queries as q
from model import GRAY, Column, Graph, Level, Panel, Query, Section, Stat, Table

HOUR = 3600
UNKNOWN = Level(q.UNKNOWN, GRAY, "unknown")
PLAIN = (UNKNOWN, Level(0, "dark-blue"))
ANY_IS_NOTABLE = (UNKNOWN, Level(0, "dark-green"), Level(1, "dark-orange"))
ANY_IS_BAD = (UNKNOWN, Level(0, "dark-green"), Level(1, "dark-red"))
GUARD = (UNKNOWN, Level(0, "dark-red", "NOT in force"), Level(1, "dark-green", "in force"))
FATES = (
    Level(q.Fate.NOTHING_HELD, "dark-green", "none"),
    Level(q.Fate.STAYS_LAST_KNOWN, GRAY, "stays (last known)"),
    Level(q.Fate.STAYS, "dark-green", "VM stays"),
    Level(q.Fate.FROZEN, "dark-blue", "frozen"),
    Level(q.Fate.DESTROYED_LAST_KNOWN, GRAY, "to be destroyed (last known)"),
    Level(q.Fate.DESTROYED, "dark-purple", "VM will be destroyed"),
    Level(q.Fate.NO_LEADER, GRAY, "unknown"),
)
# The first level also colours the row of a controller that is down, so it lies before any deadline.
TIMES_LEFT = (
    Level(-(2**32), GRAY),
    Level(-(2**31), "dark-red"),
    Level(2 * HOUR, "dark-orange"),
    Level(24 * HOUR, "dark-green"),
)


def counted(title: str, description: str, label: str, metric: str, width: int, things: str = "holds") -> Table:
    rows = q.history(f"round({q.increases(f'pool, {label}', metric)})")
    columns = [Column("pool"), Column(label), Column("Value", things, 90, "none")]
    return Table(title, description, (width, 7), [Query(rows)], columns, [f"-{things}"])


def quantile(fraction: float, by: str, histogram: str) -> str:
    buckets = q.rate(f"{by}, le" if by else "le", f"{histogram}_bucket")
    return f"histogram_quantile({fraction}, {buckets}) >= 0 or 0 * {q.rate(by, f'{histogram}_count')}"


FIRST_SCREEN: list[Panel] = [
    Stat(
        "Guard",
        "Whether every part of the guard passed its last self-test. While one fails, a held machine may be deleted.",
        (4, 3),
        [Query(q.GUARD)],
        GUARD,
    ),
    Stat(
        "VMs to be destroyed within a day",
        "Holds that end in the next 24 hours and take their VM with them. `kubectl preserve extend` moves a deadline.",
        (5, 3),
        [Query(q.DESTROYED_WITHIN_A_DAY)],
        ANY_IS_BAD,
    ),
    Stat(
        "Held machines",
        "Running holds.",
        (4, 3),
        [Query(q.total_of_pools("pool_held_resources", 'resource="machines"'))],
        PLAIN,
    ),
    Stat(
        "Failed and not held",
        "Machines that have failed and are neither held nor being deleted.",
        (4, 3),
        [Query(q.total_of_pools("pool_unheld_failed_machines"))],
        ANY_IS_NOTABLE,
    ),
    Stat(
        "Stuck pods",
        "Evicted pods that stay Terminating on held nodes.",
        (3, 3),
        [Query(q.total(f"sum({q.once('machine', q.of_pools('hold_stuck_pods'))})"))],
        ANY_IS_NOTABLE,
    ),
    Stat(
        "Controllers down",
        "Installations without a leader. Their machines stay guarded until their deadlines, but no hold starts or "
        "ends. One that was removed counts for another hour.",
        (4, 3),
        [Query(q.WITHOUT_LEADER)],
        ANY_IS_BAD,
    ),
    Table(
        "Holds",
        "The fate is what the end of the hold does to the VM. The time left is red under 2 hours and orange under a "
        'day. "Cut by" says why a deadline was brought forward. Evidence is "-" for a machine that has neither '
        "failed nor been drained. `kubectl preserve describe NODE` tells more. While a controller is down, the "
        "recording rules supply its last known holds, without their evidence and cuts.",
        (24, 17),
        [Query(q.TIME_LEFT), Query(q.FATE)],
        [
            Column("Value #A", "time left", 165, "dtdurations", 1, TIMES_LEFT),
            Column("cut", "cut by", 130),
            Column("Value #B", "fate", 195, "none", levels=FATES),
            Column("evidence", width=120),
            Column("node", width=315),
            Column("owner", width=110),
            Column("cause"),
            Column("pool", width=80),
            Column("trigger", width=85),
            Column("cluster", width=150),
        ],
        ["-fate", "time left"],
    ),
]

POOLS: list[Panel] = [
    Table(
        "Drains and replacements",
        "How each held machine has fared. A detached machine (1) is out of its set, which has replaced it.",
        (24, 8),
        [Query(q.HELD_FOR)],
        [
            Column("pool", width=110),
            Column("node"),
            Column("machine"),
            Column("state", width=100),
            Column("drain", width=90),
            Column("detached", width=90),
            Column("Value", "held for", 170, "dtdurations", 1),
            Column("cluster", width=150),
        ],
        ["-held for"],
    ),
    Graph("Held machines by pool", "Running holds.", (10, 8), [Query(q.held("machines"), "{{pool}}")], decimals=0),
    Table(
        "Slots",
        "Automatic holds (autoPreserveMax), cordon holds (cordonedMax) and replacements (maxReplacements), where a "
        "pool allows any.",
        (8, 8),
        [Query(q.SLOTS_USED), Query(q.SLOTS_ALLOWED)],
        [
            Column("pool", width=110),
            Column("slot", width=110),
            Column("Value #A", "used", 70, "none"),
            Column("Value #B", "allowed", 80, "none"),
            Column("cluster", width=110),
        ],
        ["-used"],
    ),
    Stat(
        "Paused pools",
        "Pools that start no automatic holds.",
        (3, 8),
        [Query(q.total_of_pools("pool_paused"))],
        ANY_IS_NOTABLE,
    ),
    Stat(
        "Frozen pools",
        "Pools whose running holds are not repaired, drained or ended.",
        (3, 8),
        [Query(q.total_of_pools("pool_frozen"))],
        ANY_IS_NOTABLE,
    ),
]

_lost = q.of_pools("holds_ended_total", 'reason="Lost"')
HISTORY: list[Panel] = [
    counted(
        "Failures that were not held",
        "Machines that failed in the time range and got no hold, and why they got none. `kubectl preserve history` "
        "gives the cause of each failure.",
        "reason",
        "failures_not_held_total",
        12,
        "failures",
    ),
    counted("Refused", "Holds that did not start in the time range, and why.", "reason", "holds_refused_total", 12),
    Stat(
        "Lost",
        "Held machines that vanished in the time range, most often taken by the cloud.",
        (4, 7),
        [Query(q.or_unknown(f"round(sum(increase({_lost}[$__range])))"))],
        ANY_IS_BAD,
    ),
    counted("Ended", "Holds that ended in the time range, and why.", "reason", "holds_ended_total", 10),
    counted("Started", "Holds that started in the time range, and why.", "trigger", "holds_started_total", 10),
]

COST: list[Panel] = [
    Table(
        "Machine-hours",
        "The time for which machines were held in the time range. Time without a leader is not counted.",
        (6, 7),
        [Query(q.history(f"{q.increases('pool', 'pool_held_machine_seconds_total')} / {HOUR}"))],
        [Column("pool"), Column("Value", "hours", 90, "none", 1)],
        ["-hours"],
    ),
    Graph("Held CPU", "The cores of the held nodes.", (6, 7), [Query(q.held("cpu"), "{{pool}}")]),
    Graph("Held memory", "The memory of the held nodes.", (6, 7), [Query(q.held("memory"), "{{pool}}")], "bytes"),
    Graph(
        "Held GPUs and other devices",
        "The extended resources of the held nodes.",
        (6, 7),
        [Query(q.HELD_DEVICES, "{{pool}} {{resource}}")],
    ),
]


def by_label(label: str, numbers: str) -> Query:
    return Query(f"{numbers} or on () {q.labelled(f'vector({q.UNKNOWN})', **{label: 'any'})}", "{{" + label + "}}")


CONTROLLER: list[Panel] = [
    Stat(
        "Parts of the guard",
        "Each part's last self-test, at its worst over all replicas and clusters.",
        (14, 3),
        [by_label("guard", f"min by (guard) ({q.of_replicas('guard_in_force')})")],
        GUARD,
    ),
    Stat(
        "Replicas",
        "The replicas that Prometheus reaches, by version.",
        (4, 3),
        [by_label("version", f"count by (version) ({q.of_replicas('build_info')})")],
        PLAIN,
    ),
    Stat(
        "Watches down",
        "Resources whose changes do not reach a replica, over all replicas.",
        (3, 3),
        [Query(q.or_unknown(f"sum(1 - {q.of_replicas('watch_up')})"))],
        ANY_IS_BAD,
    ),
    Stat(
        "Dropped Events",
        "Events that could not be written in the time range. No hold depends on them.",
        (3, 3),
        [Query(q.or_unknown(f"round(sum(increase({q.of_replicas('events_dropped_total')}[$__range])))"))],
        ANY_IS_NOTABLE,
    ),
    Graph(
        "Reconciles",
        "Looks at one machine or node. An idle controller makes none.",
        (8, 7),
        [Query(q.rate("result", "reconciles_total"), "{{result}}")],
        "ops",
    ),
    Graph(
        "Reconcile time",
        "How long a look took, its writes included. It is 0 while there are none.",
        (8, 7),
        [
            Query(quantile(0.5, "", "reconcile_duration_seconds"), "median"),
            Query(quantile(0.99, "", "reconcile_duration_seconds"), "99th percentile"),
        ],
        "s",
    ),
    Graph(
        "Queue", "Machines that wait for a worker.", (8, 7), [Query(f"sum({q.of_replicas('queue_depth')})", "waiting")]
    ),
    Graph(
        "API calls",
        "Calls to the API servers. The guard's self-test expects to be refused, and 409 is a write that is tried "
        "again.",
        (12, 7),
        [Query(q.rate("api, code", "api_requests_total"), "{{api}} {{code}}")],
        "reqps",
    ),
    Graph(
        "API latency",
        "The 99th percentile of the time that an API server took to answer.",
        (12, 7),
        [Query(quantile(0.99, "api", "api_request_duration_seconds"), "{{api}}")],
        "s",
    ),
]

SECTIONS = [
    Section("", FIRST_SCREEN),
    Section("How do the pools fare?", POOLS),
    Section("What was refused or lost?", HISTORY),
    Section("What does it cost?", COST),
    Section("Is the controller well?", CONTROLLER),
]
