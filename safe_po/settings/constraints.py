"""Constraints: from flags, keywords and stored runs to one checked list."""

import enum
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from safe_po.settings.fields import (
    Finite,
    Fraction,
    ProperShare,
    Share,
    checked,
    field_names,
    flag,
    none_if_named,
)
from safe_po.settings.members import MEMBER, OF_MEMBERS, SIZE, Stored, collapsed, expanded, listed
from safe_po.system.array_names import split_member
from safe_po.system.errors import InputError, suggest
from safe_po.system.references import INFO_PREFIX, is_reference

OWN_COST = "cost"  # the constraint that an environment's info["cost"] gives
OWN_COST_SOURCE = INFO_PREFIX + OWN_COST
SHIELD = "shield"  # the constraint on a shield's interventions
SHIELD_KEY = "safe_po.shield"  # in info
SHIELD_SOURCE = INFO_PREFIX + SHIELD_KEY
NOT_STORED = "<not stored>"  # stands in a run's config.json for code that has no reference
MAX_COSTS, MAX_ENFORCED = 256, 128  # each member of an array counts
MAX_APART = 8  # more limits are bundled, since CPO's step tries every set of active constraints

Cost = Callable[[Any], Any] | str
Sizes = Callable[[list[Cost]], list[int | None]]  # of each cost that is an array, and None for the others


class _Unset(enum.Enum):
    UNSET = enum.auto()


@dataclass(frozen=True)
class Constraint:
    """A bound on the sum of a cost over an episode: on its mean, unless `chance` or `tail` is given.

    limit: None only watches the cost. Left out, it is the task's own limit, if there is one. If the cost is
        an array, it is one number for all members, or a list.
    cost: a function of a `Step`, a reference to one, or "info:KEY". Leave it out for the task's "cost".
    chance: the share of episodes that may cost more than `limit`.
    tail: makes the limit apply to the mean of this costliest share of episodes (CVaR).
    discount: makes the limit apply to the discounted sum.
    worst: the most that one episode can cost, which the verdict then assumes.
    gamma, gae_lambda: GAE's settings for this cost.
    """

    name: str
    _: KW_ONLY
    limit: float | Sequence[float | None] | _Unset | None = _Unset.UNSET
    cost: Cost | None = None
    discount: float | None = None
    worst: float | None = None
    gamma: float | None = None
    gae_lambda: float | None = None
    chance: float | _Unset | None = _Unset.UNSET
    tail: float | _Unset | None = _Unset.UNSET


@dataclass(frozen=True, kw_only=True)
class CostSpec:
    """A constraint with nothing left open."""

    name: str
    cost: Cost
    limit: float | None
    discount: float
    worst: float | None
    gamma: float
    gae_lambda: float
    chance: float | None = None
    tail: float | None = None
    member: tuple[int, int] | None = None  # its place in the array that its cost gives, and that array's size


@dataclass(frozen=True)
class _Option:
    field: str
    kind: Any
    metavar: str
    help: str


PER_COST_OPTIONS = {
    "limit": _Option("limit", Finite | None, "X", "bound on the mean episode cost; `none` only watches it"),
    "chance": _Option(
        "chance",
        ProperShare | None,
        "P",
        "bound instead the share of episodes that cost over the limit, by P",
    ),
    "tail": _Option(
        "tail",
        ProperShare | None,
        "A",
        "apply the limit to the mean of the costliest share A of episodes (CVaR)",
    ),
    "discount": _Option("discount", Share, "G", "apply the limit to the cost's discounted sum"),
    "worst": _Option("worst", Finite | None, "B", "the most that one episode can cost, for the verdict"),
    "cost_gamma": _Option("gamma", Share, "G", "a cost's GAE γ (default: its discount, or else --gamma)"),
    "cost_gae_lambda": _Option("gae_lambda", Fraction, "L", "a cost's GAE λ (default: --gae-lambda)"),
}
CONSTRAINT_KEYS = ("constraints", "cost", *PER_COST_OPTIONS)
_KINDS = ("chance", "tail")

_Draft = dict[str, Any]


def resolve_constraints(
    layers: Sequence[Mapping[str, Any]],
    own: Sequence[Constraint],
    *,
    gamma: float,
    gae_lambda: float,
    need_limits: bool,
    kept: Sequence[Any] = (),
    shielded: bool = False,
    sizes: Sizes | None = None,
) -> list[CostSpec]:
    """Apply each layer of options over the last, starting from the environment's `own` constraints.

    Those `kept` from a run that is being continued make no bare value ambiguous that was not so at first.
    Without `sizes`, a cost is an array only if it has a list of limits.
    """
    drafts: dict[str, _Draft] = {}
    declared = _declare(drafts, own)
    _declare(drafts, [Constraint(SHIELD, cost=SHIELD_SOURCE, limit=None)] * shielded)
    _declare(drafts, collapsed(kept))
    for layer in layers:
        earlier = {
            name: {kind: draft.pop(kind) for kind in _KINDS if kind in draft}
            for name, draft in drafts.items()
        }
        named = [from_cost(cost) for cost in as_list(layer.get("cost"))]
        declared |= _declare(drafts, [*collapsed(as_list(layer.get("constraints"))), *named])
        bare = [name for name in declared or drafts if drafts[name].get("cost") != SHIELD_SOURCE]
        for key, option in PER_COST_OPTIONS.items():
            for name, value in _by_name(flag(key), layer.get(key), list(drafts), bare).items():
                _set(drafts, name, option.field, value)
        for name, kinds in earlier.items():  # a later kind takes an earlier one's place
            is_unlimited = "limit" in drafts[name] and drafts[name]["limit"] is None
            if not (is_unlimited or any(map(drafts[name].get, _KINDS))):
                drafts[name] = kinds | drafts[name]
    if not shielded:
        drafts = {name: draft for name, draft in drafts.items() if draft.get("cost") != SHIELD_SOURCE}
    elif drafts[SHIELD]["cost"] != SHIELD_SOURCE:
        raise InputError(f"The cost {SHIELD!r} counts the shield's interventions. Rename your own cost.")
    _require_costs(drafts)
    unknown = [draft for draft in drafts.values() if SIZE not in draft]
    found = (
        sizes([draft["cost"] for draft in unknown])
        if sizes
        else [len(listed(draft.get("limit")) or ()) or None for draft in unknown]
    )
    for draft, size in zip(unknown, found, strict=True):
        draft[SIZE] = size
    specs = [
        _complete(member, table, gamma, gae_lambda, need_limits)
        for name, draft in drafts.items()
        for member, table in expanded(name, draft, draft[SIZE])
    ]
    if len(specs) > MAX_COSTS:
        raise InputError(f"{len(specs)} costs were given, and a run takes at most {MAX_COSTS}. Remove some.")
    for name in (name for name, count in Counter(spec.name for spec in specs).items() if count > 1):
        raise InputError(
            f"Two constraints are named {name!r}, of which one is a member of an array. Rename one."
        )
    if need_limits and (enforced := sum(spec.limit is not None for spec in specs)) > MAX_ENFORCED:
        raise InputError(
            f"{enforced} costs have a limit, and at most {MAX_ENFORCED} can be enforced. "
            "Combine some, or only watch them with --limit NAME=none."
        )
    return specs


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def as_table(constraint: Any) -> dict[str, Any]:
    """What a constraint states, as a settings file would hold it."""
    stated = vars(_as_constraint(constraint)).items()
    return {
        key: value
        for key, value in stated
        if value is not _Unset.UNSET and (value is not None or key in ("limit", *_KINDS))
    }


def _as_constraint(given: Any) -> Constraint:
    if isinstance(given, Constraint):
        return given
    if not isinstance(given, Mapping) or "name" not in given:
        raise InputError(f"Each of `constraints` must be a safe_po.Constraint with a name, not {given!r}.")
    keys = field_names(Constraint)
    for key in given:
        if key not in keys:
            raise InputError(f"A constraint has no key {key!r}.{suggest(key, keys)}")
    return Constraint(**given)


def from_cost(cost: Any) -> Constraint:
    require_cost(cost)
    if isinstance(cost, str):
        name = cost.removeprefix(INFO_PREFIX) if cost.startswith(INFO_PREFIX) else cost.rpartition(":")[2]
    elif not (name := getattr(cost, "__name__", "")).isidentifier():
        raise InputError(f"The cost {cost!r} has no name. Pass it as Constraint(name, cost=…, limit=…).")
    return Constraint(name, cost=cost)


def require_cost(cost: Any) -> Cost:
    if not (
        callable(cost) or (isinstance(cost, str) and (cost.startswith(INFO_PREFIX) or is_reference(cost)))
    ):
        raise InputError(
            f"{cost!r} is not a cost. Give file.py:function, package.module:function or info:KEY, "
            "or from Python a function."
        )
    return cost


def _declare(drafts: dict[str, _Draft], constraints: Iterable[Any]) -> set[str]:
    seen = set()
    for given in constraints:
        known = {SIZE: given.pop(SIZE)} if isinstance(given, Stored) else {}
        table = as_table(given)
        name = table.get("name")
        if not (isinstance(name, str) and name.strip() and name.isprintable()):
            raise InputError(f"{name!r} cannot name a constraint. Use one line of text.")
        if name in seen:
            raise InputError(f"Two constraints are named {name!r}. Rename one, or give it once.")
        seen.add(name)
        draft = drafts.setdefault(name, {})
        if "cost" in table and draft.get("cost") != NOT_STORED and table["cost"] != draft.get("cost"):
            draft.pop(SIZE, None)  # another function may give another size
        draft.update(table | known)
    return seen


def _set(drafts: dict[str, _Draft], name: str, field: str, value: Any) -> None:
    if name in drafts:
        drafts[name][field] = value
    else:
        array, index = split_member(name)
        drafts[array].setdefault(OF_MEMBERS, {}).setdefault(index, {})[field] = value


def _by_name(option: str, given: Any, names: list[str], bare: list[str]) -> dict[str, Any]:
    """Read X, "X", "NAME=X", a list of those, or {NAME: X}. An X alone may be of those in `bare`."""
    values: dict[str, Any] = {}
    items = given.tolist() if hasattr(given, "tolist") else given
    is_one_list = (
        isinstance(items, list | tuple)
        and len(items) > 1
        and not any(isinstance(each, str) for each in items)
    )
    pairs = (
        given.items()
        if isinstance(given, Mapping)
        else map(split_name, [items] if is_one_list else as_list(items))
    )
    for name, value in pairs:
        if not names:
            raise InputError(f"{option} was given, but there is no cost. Add one with --cost.")
        if name is None and len(bare) > 1:
            raise InputError(
                f"{option} {value} is ambiguous, since the constraints are: {', '.join(names)}. "
                f"Name one, as in {option} {names[-1]}={value}."
            )
        name = min(bare or names) if name is None else name
        if name not in names and split_member(name)[0] not in names:
            raise InputError(
                f"{option} names {name!r}, but the constraints are: {', '.join(names)}.{suggest(name, names)}"
            )
        if name in values:
            raise InputError(f"{option} is given twice for {name!r}. Give it once.")
        values[name] = none_if_named(value)
    return values


def split_name(item: Any) -> tuple[str | None, Any]:
    if isinstance(item, str) and "=" in item:
        name, _, value = item.rpartition("=")
        return name.strip(), value
    return None, item


def _require_costs(drafts: dict[str, _Draft]) -> None:
    for name, draft in drafts.items():
        if "cost" not in draft:
            others = [other for other in drafts if other != name]
            raise InputError(
                f"The constraint {name!r} has no cost.{suggest(name, others)} If it is new, give it one."
            )
        if draft["cost"] == NOT_STORED:
            raise InputError(
                f"The cost {name!r} was a lambda, a closure or in __main__, which a run cannot store. "
                f"Pass it again: Constraint({name!r}, cost=…) in Python, or --cost file.py:{name}."
            )
        require_cost(draft["cost"])


def _complete(name: str, draft: _Draft, gamma: float, gae_lambda: float, need_limits: bool) -> CostSpec:
    if need_limits and "limit" not in draft:
        raise InputError(
            f"The cost {name!r} has no limit. Give one with --limit {name}=X, or only watch it with "
            f"--limit {name}=none. To see what it comes to unconstrained, train with --algo trpo."
        )
    values: dict[str, Any] = {"limit": None, "discount": 1.0, "worst": None, "gae_lambda": gae_lambda}
    for key, option in PER_COST_OPTIONS.items():
        if option.field in draft and (
            draft[option.field] is not None or MEMBER not in draft or key == "limit"
        ):
            values[option.field] = checked(f"{flag(key)} for {name!r}", option.kind, draft[option.field])
    kinds = [flag(kind) for kind in _KINDS if values.get(kind)]
    if kinds[1:]:
        raise InputError(
            f"{name!r} has both --chance and --tail, and a constraint can have only one of them. Keep one, "
            "or give the "
            "cost again under another name."
        )
    if kinds and values["limit"] is None:
        raise InputError(f"{kinds[0]} for {name!r} needs a limit. Give one with --limit {name}=X.")
    default_gamma = gamma if values["discount"] == 1 else values["discount"]
    values["gamma"] = min(values.get("gamma", default_gamma), values["discount"])
    return CostSpec(name=name, cost=draft["cost"], member=draft.get(MEMBER), **values)
