"""The dashboard's PromQL.

Plutono ignores a panel's text for "no value", and an empty panel reads as "nothing is held". So each query for a number
or a table answers in every case: with a zero, with a row that says "none", or with UNKNOWN.
"""

from enum import IntEnum

UNKNOWN = -1
# What stands for a number in a row that has none. Plutono can give these a name, but not NaN.
NO_NUMBER = "Inf"
UNKNOWN_NUMBER = "-Inf"

# The labels that tell installations apart, and those that tell holds apart.
INSTALLATION = "cluster, namespace, job"
HOLD = f"{INSTALLATION}, machine"


class Fate(IntEnum):
    """The table of holds shows the greatest first."""

    NOTHING_HELD = 0
    STAYS_LAST_KNOWN = 1
    STAYS = 2
    FROZEN = 3
    DESTROYED_LAST_KNOWN = 4
    DESTROYED = 5
    NO_LEADER = 6


def select(name: str, *matchers: str) -> str:
    return name + "{" + ", ".join(['cluster=~"$cluster"', *matchers]) + "}"


def of_replicas(name: str) -> str:
    return select(f"machine_preserver_{name}")


def of_pools(name: str, *matchers: str) -> str:
    return select(f"machine_preserver_{name}", 'pool=~"$pool"', *matchers)


def once(labels: str, series: str) -> str:
    """Around a change of leader, two replicas show the same thing."""
    return f"max by ({INSTALLATION}, {labels}) ({series})"


def labelled(series: str, **labels: str) -> str:
    """Gives these labels to the series that lack them."""
    for name, value in labels.items():
        series = f'label_replace({series}, "{name}", "{value}", "{name}", "")'
    return series


LEADERS = f"{of_replicas('leader')} == 1"


def last_known(name: str) -> str:
    """What the recording rules remember of the holds of installations without a leader."""
    recorded = select(f"hold:machine_preserver_{name}:last_known", 'pool=~"$pool"')
    return f"({recorded} unless on ({INSTALLATION}) {LEADERS})"


LEADERLESS = "(group by ({0}) ({1} or {2} or {3}) unless on ({0}) {4})".format(
    INSTALLATION,
    f"last_over_time({of_replicas('leader')}[1h])",
    select("up", 'job=~"machine-preserver.*"'),
    select("hold:machine_preserver_hold_expiry_timestamp_seconds:last_known"),
    LEADERS,
)


def or_unknown(number: str) -> str:
    return f"({number}) or vector({UNKNOWN})"


def total(number: str) -> str:
    """A number that only leaders show. It is unknown if one of them is missing, and zero if they show nothing."""
    return or_unknown(f"({number} or 0 * count({LEADERS})) unless on () {LEADERLESS}")


def total_of_pools(name: str, *matchers: str) -> str:
    return total(f"sum({once('pool', of_pools(name, *matchers))})")


def or_none(rows: str, evidence: str = LEADERS) -> str:
    """In place of no rows, one that says "none" if `evidence` has any series, and else "unknown"."""
    none = labelled(f"0 * count({evidence})", pool="none")
    return f"({rows}) or on () {none} or on () {labelled(f'vector({UNKNOWN_NUMBER})', pool='unknown')}"


def increases(by: str, name: str) -> str:
    return f"sum by ({by}) (increase({of_pools(name)}[$__range]))"


def history(rows: str) -> str:
    return or_none(f"{rows} > 0", f"last_over_time({of_replicas('leader')}[$__range])")


def held(resource: str) -> str:
    matcher = f'resource="{resource}"'
    return f"sum by (pool) ({once('pool', of_pools('pool_held_resources', matcher))})"


def rate(by: str, name: str) -> str:
    return f"sum by ({by}) (rate({of_replicas(name)}[$__rate_interval]))"


# A part that fails is news even if another installation is silent.
_guard = f"min({of_replicas('guard_in_force')})"
GUARD = or_unknown(f"{_guard} == 0 or ({_guard} unless on () {LEADERLESS})")
WITHOUT_LEADER = or_unknown(f"count({LEADERLESS}) or 0 * count({LEADERS})")

_deadlines = of_pools("hold_expiry_timestamp_seconds")
_destroys = once("pool, machine", of_pools("hold_destroys_vm"))
_frozen = f"on ({INSTALLATION}, pool) {of_pools('pool_frozen')} == 1"
DESTROYED_WITHIN_A_DAY = total(
    f"count({once('pool, machine', _deadlines)} - time() < 86400 and {_destroys} == 1 unless {_frozen})"
)


def _with_labels(holds: str, *labels: str) -> str:
    """Each label comes from a metric of its own, which a hold may lack."""
    for label in labels:
        info = f"topk by ({HOLD}) (1, {of_pools(f'hold_{label}_info')})"
        holds += f" * on ({HOLD}) group_left ({label}) ({info} or on ({HOLD}) group by ({HOLD}) ({_deadlines}))"
    return holds


def _or_notice(rows: str, no_leader: str, nothing_held: str) -> str:
    """Adds a row for each installation without a leader, and puts one in place of an empty table."""
    unknown = {"node": "Unknown: no controller leads"}
    return "{} or {} or on () {} or on () {}".format(
        rows,
        labelled(f"{no_leader} * {LEADERLESS}", **unknown),
        labelled(f"{nothing_held} * group({LEADERS})", node="Nothing is held"),
        labelled(f"vector({no_leader})", **unknown),
    )


def _named(holds: str) -> str:
    """A machine without a Node goes by its own name."""
    joined = f'label_join({holds}, "node", "/", "node", "machine")'
    return f'label_replace({joined}, "node", "$1", "node", "/?([^/]*).*")'


_live = _with_labels(once("pool, machine, node, trigger", _deadlines), "owner", "cause", "evidence", "cut")
# The recording rules keep neither of these labels, and "-" would say that there is nothing to tell.
_remembered = labelled(
    "{} + on ({}) group_right () 0 * {}".format(
        last_known("hold_expiry_timestamp_seconds"), HOLD, last_known("hold_destroys_vm")
    ),
    evidence="unknown",
    cut="unknown",
)
TIME_LEFT = labelled(
    _or_notice(_named(f"({_live} or on ({HOLD}) {_remembered}) - time()"), UNKNOWN_NUMBER, NO_NUMBER),
    owner="-",
    cause="-",
    evidence="-",
    cut="-",
    pool="-",
    trigger="-",
)

_fates = f" or on ({HOLD}) ".join(
    [
        "({:d} + 0 * {} and {})".format(Fate.FROZEN, of_pools("hold_destroys_vm"), _frozen),
        "{:d} + {:d} * {}".format(Fate.STAYS, Fate.DESTROYED - Fate.STAYS, of_pools("hold_destroys_vm")),
        "{:d} + {:d} * {}".format(
            Fate.STAYS_LAST_KNOWN, Fate.DESTROYED_LAST_KNOWN - Fate.STAYS_LAST_KNOWN, last_known("hold_destroys_vm")
        ),
    ]
)
FATE = _or_notice(_named(once("machine, node", _fates)), f"{Fate.NO_LEADER:d}", f"{Fate.NOTHING_HELD:d}")

_started = once("machine", of_pools("hold_start_timestamp_seconds"))
_detached = f'count_values by ({HOLD}) ("detached", {once("machine", of_pools("hold_detached"))})'
_info = once("pool, machine, node, state, drain", of_pools("hold_info"))
HELD_FOR = or_none(
    f"{_info} * on ({HOLD}) group_left (detached) {_detached} * on ({HOLD}) group_left () (time() - {_started})"
)

_allowed = f"{once('pool, slot', of_pools('pool_slots_allowed'))} > 0"
SLOTS_USED = or_none(f"{once('pool, slot', of_pools('pool_slots_used'))} and {_allowed}")
SLOTS_ALLOWED = or_none(_allowed)

_devices = once("pool, resource", of_pools("pool_held_resources", 'resource=~".+/.+"'))
HELD_DEVICES = f"sum by (pool, resource) ({_devices}) or on () {labelled(f'0 * count({LEADERS})', pool='none')}"
