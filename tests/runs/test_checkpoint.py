"""The checkpoint's format."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from safe_po.runs import files
from safe_po.runs.checkpoint_file import Checkpoint

leaves = st.one_of(st.none(), st.booleans(), st.integers(), st.floats(), st.text(max_size=3)) | st.builds(
    lambda make, shape, kind: make(np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(kind).T),
    st.sampled_from([np.array, lambda array: torch.tensor(np.array(array)), lambda array: array[()]]),
    st.lists(st.integers(0, 3), max_size=2),
    st.sampled_from(["float32", "float64", "int64", "bool"]),
)


states = st.recursive(
    leaves,
    lambda inner: (
        st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text(max_size=3) | st.integers(), inner)
    ),
    max_leaves=8,
)


@given(states)
def test_any_plain_state_comes_back_with_its_types(tmp_path_factory, state):
    path = tmp_path_factory.getbasetemp() / "state.safetensors"
    path.write_bytes(bytes(Checkpoint.of({"own": state}, 1, dict.fromkeys(files.LOGS, 1), b"")))
    assert repr(Checkpoint.read(path).state(torch.tensor)) == repr({"own": state})
