"""The reasons for which an environment's episodes cannot show a limit met. Each names a remedy."""

from typing import NamedTuple


class Doubt(NamedTuple):
    text: str
    cost: str | None = None  # the one cost that it bears on, if not on all


Doubts = dict[str, Doubt]  # by what raised each, which may also withdraw it

SEEDING_REMEDY = (
    "Call super().reset(seed=seed) in its reset, and draw every random number from self.np_random."
)
FREEZING_REMEDY = (
    "Make reset clear that state. Remove a running normaliser, since safe_po scales observations itself. "
    "To judge a policy that a curriculum trained, give `safe-po eval` an --env fixed at the final level."
)
REPEATED = Doubt(f"The environment ignores its seed, so its episodes are no random sample. {SEEDING_REMEDY}")
SAME_START = Doubt(
    f"The environment's reset seeds its generator with a constant, so one start is played again and again. "
    f"{SEEDING_REMEDY}"
)
DRIFTED = Doubt(
    "The environment or a cost changed during training: the first policy, played again from the same seed, "
    f"had other results. A fresh copy would not behave as the judged one did. {FREEZING_REMEDY}"
)
FORGOTTEN = Doubt(
    "The simulator keeps counters across episodes, and resuming the run reset them. Training was over a "
    "limit just "
    "before that, so the resumed task may be an easier one. Train without a break, or remove the counters."
)
DIVERGED_SOMEWHERE = Doubt(
    "A MuJoCo simulation inside the batch diverged, and was reset without notice. Use a smaller timestep, "
    "or give the environments singly, so that the episodes which diverge can be left out."
)
MEMBERS_UNSEEN = Doubt(
    "The vector's members could not be inspected, so a wrapper there may drop costs. Use a SyncVectorEnv, "
    "or give the factory of one environment and let safe_po's workers run it."
)
OVERFLOWED = Doubt(
    "MuJoCo Warp ran out of room and dropped contacts or constraints. Raise nconmax and njmax in the "
    "task's `sim` settings, and maxmatch for its contact sensors."
)


def carried_over(names: list[str]) -> Doubt:
    return Doubt(
        f"What the environment keeps in {', '.join(names[:3])} outlasts its reset and changes later "
        f"episodes, so a fresh copy behaves differently from a used one. {FREEZING_REMEDY}"
    )


def curriculum(terms: list[str]) -> Doubt:
    return Doubt(
        f"The task has a curriculum ({', '.join(terms)}), so its episodes depend on earlier ones. To judge "
        "the policy, give `safe-po eval` an --env with no curriculum, fixed at the level that matters."
    )


def no_last_observation(cost: str) -> Doubt:
    return Doubt(
        f"The cost {cost!r} reads next_obs, but the simulator resets before it shows an episode's last "
        "observation, so there next_obs repeats obs. "
        "Give it as info['final_obs'], or put the cost in info before the reset.",
        cost,
    )


def read_after_reset(cost: str) -> Doubt:
    return Doubt(
        f"The cost {cost!r} can reach the simulator's own state, which is already reset at an episode's "
        "last step. Compute it from `step` alone, or put it in info before the reset.",
        cost,
    )


def added_after_reset(cost: str) -> Doubt:
    return Doubt(
        f"The cost {cost!r} is added to info after the simulator has reset, and no episode's last step ever "
        "had any. Compute it before the reset, or give it as a cost function.",
        cost,
    )
