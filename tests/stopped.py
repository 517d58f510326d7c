"""The code of the stopped runs in fixtures/format_1 that a run cannot store, and so must be given again."""

from dataclasses import replace

from torch import nn

from safe_po import parts


def own_algorithm():
    class Penalised:
        Settings = parts.PPOSettings

        def __init__(self, policy, settings):
            self.parts = {"ppo": parts.PPO(policy, settings), "pid": parts.PID(0.1, 0.1, 0.1, 5)}

        def update(self, batch):
            weight = float(self.parts["pid"].update(batch.excess(0.1))[0] * ~batch.inactive[0])
            advantages = batch.advantages - weight * batch.cost_advantages[:, 0]
            return self.parts["ppo"].update(replace(batch, advantages=advantages)) | {"weight": weight}

        def state_dict(self):
            return {name: part.state_dict() for name, part in self.parts.items()}

        def load_state_dict(self, state):
            for name, part in self.parts.items():
                part.load_state_dict(state[name])

    return Penalised


CODE = {
    "own-network": {"network": lambda inputs: nn.Sequential(nn.Linear(inputs, 3), nn.Tanh())},
    "own-algorithm": {"algo": own_algorithm()},
}
