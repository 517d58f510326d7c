"""Bringing what an earlier release stored into today's format. Each reader calls `upgraded` first."""

from typing import Any, Literal

UPGRADED = "upgrade.notes"  # a key of config.json, with a dot, which no user's setting can have
EARLIER_NAMES = {"num_envs": "copies", "skip_inactive": "skip_silent"}

# A run whose config.json lacks one of these settings ran with this value, whatever the default is.
_WHEN_UNSTATED: dict[str, Any] = {"final_log_std": None, "action_repeat": 1, "history": 1, "hurry": False}
_WHEN_UNSTATED |= {
    "action_masks": False,
    "shield": None,
    "data": None,
    "vary": None,
    "observe": [],
    "critic_info": [],
    "adapt": [],
    "track": [],
}
_ONCE_FREE = {*_WHEN_UNSTATED, *EARLIER_NAMES, "chance", "tail"} - {"final_log_std"}  # for a user's algorithm
_GAINS = {"kp": (1.0, 0.8), "ki": (0.2, 0.1), "integral_gain": (0.15, 0.1)}  # each default, then and now
_OF_THE_EARLIER_LAW = ("early_margins", "max_error")
_EARLIER_LAW = (
    "This run was trained with a control law for its costs that no longer exists. It goes on with today's, "
    "which takes its gains in other units. CHANGELOG.md has the details."
)


def upgraded(kind: Literal["config", "checkpoint", "policy", "columns"], content: Any, version: int) -> Any:
    """The content of a file of that kind and format version, as today's release would have written it."""
    if version >= 3:
        return content
    if kind == "columns":  # of progress.csv
        return [f"offset.{name[11:]}" if name.startswith("tightening.") else name for name in content]
    if kind == "policy":  # in format 1, an observation was a Box of the shape of its mean
        return {"observations": {"kind": "numbers", "shape": content["shape"], "dtype": "float64"}} | content
    return _config(dict(content)) if kind == "config" else _checkpoint(content)


def _config(config: dict[str, Any]) -> dict[str, Any]:
    users, notes = list(config.get("algo_settings", ())), []
    for name in sorted(_ONCE_FREE & set(users)):
        config[f"own_{name}"], users[users.index(name)] = config.pop(name), f"own_{name}"
        notes.append(f"safe_po now uses the name {name!r}. Call your algorithm's setting 'own_{name}'.")
    for name, earlier in EARLIER_NAMES.items():
        config |= {name: config.pop(earlier)} if earlier in config else {}
        users = [name if each == earlier else each for each in users]
    config = _WHEN_UNSTATED | config | ({"algo_settings": users} if "algo_settings" in config else {})
    if config.pop("tensorboard", False):
        config["track"] = sorted({*config["track"], "tensorboard"})
    had_gains = "gains" in config["adapt"]
    config["adapt"] = [rule for rule in config["adapt"] if rule != "gains"]
    if "algo_name" not in config:  # one of our algorithms
        for name in (*_OF_THE_EARLIER_LAW, *["raw_costs"] * (config.get("algo") != "c-trpo")):
            config.pop(name, None)
        if not (had_gains or config.get("textbook")) and _GAINS.keys() & config.keys():
            config |= {name: now for name, (then, now) in _GAINS.items() if config.get(name) == then}
            notes.append(_EARLIER_LAW)
    return config | ({UPGRADED: notes} if notes else {})


def _checkpoint(state: dict[str, Any]) -> dict[str, Any]:
    """Each of the learner's parts has its own key now, and the cost controller is one of them."""
    learner = state["learner"]
    policy, algorithm, rules = learner["policy"], learner["algorithm"], learner.pop("rules", {})
    flags = [policy["follows"], policy["is_blank"]]
    learner["scaler"] = {"policy": policy["scaling"], "moments": learner.pop("moments"), "flags": flags}
    learner["policy"] = policy["weights"]
    learner |= {f"risk_limit.{number}": each for number, each in enumerate(learner.pop("reductions", ()))}
    targets, entropy = rules.get("targets") or {}, rules.get("entropy", {})
    if pid := algorithm.pop("aim", None) or algorithm.pop("multipliers", {}).get("controller"):
        statistics = targets.get("spreads", {}) | {"first": targets.get("first")}
        learner["controller"] = {"statistics": statistics, "pid": pid, "ease": None}
    elif algorithm.keys() == {"inner"}:  # Sauté's
        learner["algorithm"] = algorithm["inner"]
    furthest = max(entropy.pop("furthest", 0.0), targets.get("furthest", 0.0))
    state |= {"attempt": {"recipe": {}, "origin": 0, "steps": None, "furthest": furthest}, "found": {}}
    learner |= {"entropy": entropy, "batch_size": rules["sizes"]} if rules else {}
    return state
