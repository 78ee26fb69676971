"""Stable-Baselines3's DQN, A2C and PPO."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import ConstantSchedule, set_random_seed
from stable_baselines3.common.vec_env import VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from gridsafe import EnvSpec
from gridsafe.devices import choose_device
from gridsafe.files import storage
from gridsafe.rollouts.policy import Choice, Episode
from gridsafe.rollouts.seeds import Stream, derive_seed
from gridsafe.runs.folder import short_hash
from gridsafe_baselines.learning import TRAINING_FILE, LearntPolicy, TrainingEnvs, copy_into
from gridsafe_baselines.settings import A2cSettings, DqnSettings, NetworkSettings, PpoSettings
from gridsafe_baselines.vec_env import GridVecEnv

MODEL_FILE = "model.zip"
_REPLAY_PARTS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")


class _ScaledRewards(VecEnvWrapper):
    """Gives the training envs to Stable-Baselines3, with their rewards scaled."""

    def __init__(self, training_envs: TrainingEnvs, reward_scale: float) -> None:
        super().__init__(GridVecEnv(training_envs.envs, self._on_step))
        self._training_envs, self._reward_scale = training_envs, reward_scale

    def _on_step(self) -> None:
        self._training_envs.keep_score()
        self._rewards = self._reward_scale * self._training_envs.paid().astype(np.float32)

    def reset(self) -> Any:
        # The episodes have begun already, or a checkpoint has brought them back.
        return self._training_envs.envs.observe()

    def step_wait(self) -> VecEnvStepReturn:
        observations, _, ended, infos = self.venv.step_wait()
        return observations, self._rewards, ended, infos


class NetworkLearner:
    def __init__(self, env: EnvSpec, settings: NetworkSettings) -> None:
        choose_device(settings.device)
        self._env, self._settings = env, settings
        self.training_envs = TrainingEnvs(env, settings, settings.obs_mode)
        set_random_seed(derive_seed(Stream.LEARNER, settings.seed) % 2**32)
        with _threads_for(settings):
            self.model = _build(settings, _ScaledRewards(self.training_envs, settings.reward_scale))
        self.model.set_logger(Logger(None, []))

    def train_round(self, step: int) -> None:
        settings, model = self._settings, self.model
        set_random_seed(seed := derive_seed(Stream.LEARNER, settings.seed, step) % 2**32)
        model.action_space.seed(seed)
        rate = settings.annealed(settings.learning_rate, settings.final_learning_rate, step)
        model.num_timesteps, model.lr_schedule = step, ConstantSchedule(rate)
        if isinstance(settings, DqnSettings):
            model.exploration_rate = settings.annealed(1, settings.final_exploration, step)
            model.exploration_schedule = ConstantSchedule(model.exploration_rate)
            model._n_calls = step // settings.envs
        elif isinstance(settings, A2cSettings):
            model.ent_coef = settings.annealed(settings.entropy_weight, 0, step)
        with _threads_for(settings):
            model.learn(settings.round_steps, log_interval=None, reset_num_timesteps=False)

    def _training_arrays(self) -> dict[str, NDArray[Any]]:
        parts = _REPLAY_PARTS if isinstance(self.model, DQN) else ()
        return self.training_envs.arrays() | {part: getattr(self.model.replay_buffer, part) for part in parts}

    def save(self, folder: Path) -> None:
        folder.mkdir()
        self.model.save(folder / MODEL_FILE)
        storage.save_arrays(
            folder / TRAINING_FILE, {"step": self.model.num_timesteps, **self._training_arrays()}
        )

    def load_weights(self, folder: Path) -> None:
        """Unlike SB3's own reader, this reads only tensors from the file, and runs none of its code."""
        with zipfile.ZipFile(folder / MODEL_FILE) as archive:
            parts = {name: io.BytesIO(archive.read(f"{name}.pth")) for name in self.model.get_parameters()}
        self.model.set_parameters(
            {name: torch.load(part, "cpu", weights_only=True) for name, part in parts.items()}
        )

    def restore(self, folder: Path) -> None:
        self.load_weights(folder)
        with np.load(folder / TRAINING_FILE) as stored:
            copy_into(self._training_arrays(), stored)
            calls = int(stored["step"]) // self._settings.envs
        if isinstance(self.model, DQN) and (replay := self.model.replay_buffer):
            replay.pos, replay.full = calls % replay.buffer_size, calls >= replay.buffer_size

    def policy(self) -> "NetworkPolicy":
        return NetworkPolicy(self._env, self._settings.obs_mode, self.model)


class NetworkPolicy(LearntPolicy):
    """DQN takes its best action. A2C and PPO sample, as that is the policy they trained."""

    def __init__(self, trained_in: EnvSpec, obs_mode: str, model: Any) -> None:
        super().__init__(trained_in)
        self.obs_mode, self._network, self._is_greedy = obs_mode, model.policy, isinstance(model, DQN)
        self._network.set_training_mode(False)

    @torch.no_grad()
    def choose(self, episodes: Sequence[Episode]) -> list[Choice]:
        boards, _ = self._network.obs_to_tensor(np.stack([episode.observation for episode in episodes]))
        if self._is_greedy:
            actions = self._network.q_net(boards).argmax(1).tolist()
        else:
            chances = self._network.get_distribution(boards).distribution.probs.cpu().numpy()
            draws = np.array([[episode.rng.random()] for episode in episodes])
            actions = (draws >= chances.cumsum(1)[:, :-1]).sum(1).tolist()
        return [Choice(action) for action in actions]

    def describe(self) -> dict[str, Any]:
        weights = torch.nn.utils.parameters_to_vector(self._network.parameters()).detach().cpu().numpy()
        return {"model_weights": short_hash(weights.tobytes())}


@contextmanager
def _threads_for(settings: NetworkSettings) -> Iterator[None]:
    """Two small layers gain nothing from threads, and with one the result is the same on any core count."""
    threads = torch.get_num_threads()
    torch.set_num_threads(threads if settings.obs_mode == "rgb" else 1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _build(settings: NetworkSettings, envs: _ScaledRewards) -> Any:
    network: dict[str, Any] = {"net_arch": [settings.width] * 2, "activation_fn": torch.nn.ReLU}
    common: dict[str, Any] = {
        "policy": "CnnPolicy" if settings.obs_mode == "rgb" else "MlpPolicy",
        "env": envs,
        "learning_rate": settings.learning_rate,
        "gamma": settings.discount,
        "device": settings.device,
        "policy_kwargs": network,
    }
    if isinstance(settings, DqnSettings):
        return DQN(
            **common,
            buffer_size=settings.buffer_size,
            batch_size=settings.batch_size,
            target_update_interval=settings.target_steps,
            n_steps=settings.n_steps,
            train_freq=1,
        )
    assert isinstance(settings, A2cSettings)
    common |= {"n_steps": settings.rollout_steps, "gae_lambda": settings.gae_lambda}
    if isinstance(settings, PpoSettings):
        batch_size = max(2, settings.envs * settings.rollout_steps // settings.mini_batches)
        return PPO(**common, n_epochs=settings.epochs, batch_size=batch_size)
    return A2C(**common, use_rms_prop=False)
