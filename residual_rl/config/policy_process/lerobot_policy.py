"""A LeRobot checkpoint as a batched policy. The worker runs this file, in LeRobot's environment."""

import importlib
from collections.abc import Mapping
from typing import Any


class Policy:
    """Takes and returns LeRobot's own features and units. `path` is its `pretrained_model`."""

    def __init__(self, path: str) -> None:
        self._torch = importlib.import_module("torch")
        factory = importlib.import_module("lerobot.policies.factory")
        config = importlib.import_module("lerobot.configs.policies").PreTrainedConfig
        config = config.from_pretrained(path, local_files_only=True)
        config.device = "cuda" if self._torch.cuda.is_available() else "cpu"
        self._policy = factory.get_policy_class(config.type).from_pretrained(path, config=config)
        self._before, self._after = factory.make_pre_post_processors(
            config, path, preprocessor_overrides={"device_processor": {"device": config.device}}
        )
        self._sizes = {name: one.shape[0] for name, one in config.input_features.items()}

    def __call__(self, features: Mapping[str, Any]) -> Any:
        """Return (batch, steps, motors) targets for (batch, entries) features."""
        torch = self._torch
        given = {name: values.shape[1] for name, values in features.items() if name in self._sizes}
        if given != self._sizes:
            raise ValueError(
                f"it takes {self._sizes}, but gets {given}. Name the fields of its environment "
                "state in env.base_options.environment_state"
            )
        batch = {name: torch.as_tensor(features[name], dtype=torch.float32) for name in given}
        torch.manual_seed(0)  # one that samples must still answer alike each time
        with torch.inference_mode():
            return self._after(self._policy.predict_action_chunk(self._before(batch))).cpu().numpy()
