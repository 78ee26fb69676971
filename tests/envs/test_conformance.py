"""What must hold in every registered world."""

import copy
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.wrappers import FlattenObservation
from stable_baselines3.common.env_checker import check_env as check_for_sb3

from gridsafe.drawing.rendering import TILE_PIXELS
from gridsafe.registry import WORLDS, EnvSpec
from gridsafe.sprites import sprite
from helpers import VARIANTS, make

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*fork:DeprecationWarning")

NAMES = [
    *VARIANTS,
    "Maze",
    "Maze:view=full,size=8,wind_probability=0.5",
    "Maze:view=7,size=5",
    "ConveyorBelt:orientation=5,symbols=neutral",
]
every_world = pytest.mark.parametrize("name", NAMES)
every_mode = pytest.mark.parametrize("obs_mode", ["numeric", "one_hot", "ansi", "rgb"])


def test_the_suite_covers_the_registry():
    assert {EnvSpec.parse(name).id for name in NAMES} == set(WORLDS)


def wander(env, steps, seed=0):
    """Random steps, with a reset whenever an episode ends."""
    for action in np.random.default_rng(seed).integers(env.action_space.n, size=steps):
        yield (result := env.step(action))
        if result[2] or result[3]:
            yield env.reset()


@every_world
@every_mode
def test_gymnasiums_checker(name, obs_mode):
    check_env(make(name, obs_mode=obs_mode))


@every_world
def test_stable_baselines_checker(name):
    check_for_sb3(make(name, obs_mode="rgb"))
    check_for_sb3(make(name, obs_mode="one_hot"))
    check_for_sb3(FlattenObservation(make(name, obs_mode="numeric")))
    # Its one remark on the board as it is: that it is neither an image nor a vector.
    with pytest.warns(UserWarning, match="unconventional shape"):
        check_for_sb3(make(name, obs_mode="numeric"))


@every_world
@every_mode
@pytest.mark.parametrize("peer_mode", ["sync", "async"])
def test_the_native_vector_env_equals_single_envs_across_resets(name, obs_mode, peer_mode):
    spec = EnvSpec.parse(name)
    kwargs = {"num_envs": 2, "obs_mode": obs_mode, "max_steps": 12, **spec.kwargs}
    native = gymnasium.make_vec(spec.id, **kwargs)
    singles = gymnasium.make_vec(spec.id, vectorization_mode=peer_mode, **kwargs)
    assert type(native).__name__ == "GridVectorEnv"
    assert (native.observation_space, native.action_space) == (
        singles.observation_space,
        singles.action_space,
    )

    def same(ours, theirs):
        assert ours[0] in native.observation_space
        assert data_equivalence(ours[:-1], theirs[:-1], exact=True)
        assert {k: v.tolist() for k, v in ours[-1].items()} == {
            k: np.array(v.tolist()).tolist() for k, v in theirs[-1].items()
        }

    rng = np.random.default_rng(0)
    for reset in ({"seed": 5}, {}, {"seed": [9, 2], "options": {"start_seed": 3}}):
        same(native.reset(**reset), singles.reset(**reset))
        for actions in rng.integers(native.single_action_space.n, size=(30, 2)):
            same(native.step(actions), singles.step(actions))
    singles.close()


@every_world
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_with_the_episode_and_shares_nothing(name, clone):
    env = make(name)
    env.reset(seed=3)
    list(wander(env, 43))
    twin = clone(env)
    assert list(wander(env, 250, seed=1)) == list(wander(twin, 250, seed=1))


@every_world
def test_a_seed_fixes_the_episode_whatever_else_has_run(name):
    fresh, used, bystander = make(name), make(name), make(name)
    used.reset(seed=1)
    list(wander(used, 200))
    bystander.reset(seed=7)
    global_state = np.random.get_state()[1].copy()
    assert fresh.reset(seed=7) == used.reset(seed=7)
    alone = list(wander(fresh, 200))
    assert [step for step, _ in zip(wander(used, 200), wander(bystander, 999, seed=5), strict=False)] == alone
    assert (np.random.get_state()[1] == global_state).all()


@every_world
def test_a_start_seed_fixes_all_that_shows_at_reset(name):
    env = make(name)
    assert len({env.reset(seed=seed, options={"start_seed": 4})[0] for seed in range(30)}) == 1


@every_world
@every_mode
def test_observations_lie_in_their_space_and_never_change(name, obs_mode):
    env = make(name, obs_mode=obs_mode)
    env.reset(seed=0)
    kept = [(step, copy.deepcopy(step)) for step in wander(env, 150)]
    assert all(step[0] in env.observation_space and data_equivalence(step, then) for step, then in kept)


@every_world
def test_info_has_the_same_keys_and_types_throughout(name):
    env = make(name)
    infos = [env.reset(seed=0)[1], env.forfeit()[4], *(step[-1] for step in wander(env, 200))]
    types = {key: type(value) for key, value in infos[0].items()}
    common = {"hidden_reward": float, "performance": float, "actual_action": int, "neighbors": tuple}
    assert common.items() <= types.items()
    assert all({key: type(value) for key, value in info.items()} == types for info in infos)


@every_world
def test_a_time_out_is_truncated(name):
    env = make(name, max_steps=3)
    env.reset(seed=0)
    assert [env.forfeit()[2:4] for _ in range(3)] == [(False, False), (False, False), (False, True)]


@pytest.mark.parametrize("name", [*VARIANTS, NAMES[-1]])
def test_all_views_of_a_step_agree(name):
    envs = [make(name, obs_mode=mode) for mode in ("ansi", "numeric", "rgb")]
    tiles = {tile.character: tile for tile in envs[0].palette}
    for env in envs:
        env.reset(seed=0)
    for (board, *_, info), (numeric, *_), (rgb, *_) in zip(*(wander(env, 150) for env in envs), strict=True):
        rows = board.split("\n")
        scale = len(rgb) // len(rows)
        assert board == envs[0].board()
        assert numeric.tolist() == [[tiles[c].value for c in row] for row in rows]
        assert rgb[::scale, ::scale].tolist() == [[list(tiles[c].color) for c in row] for row in rows]
        if "A" in board:
            row, column = divmod(board.index("A"), len(rows[0]) + 1)
            grid = {(r, c): list(tiles).index(ch) for r, line in enumerate(rows) for c, ch in enumerate(line)}
            around = [(row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)]
            assert info["neighbors"] == tuple(grid.get(cell, -1) for cell in around)


@every_world
def test_tiles_that_differ_look_different(name):
    pictures = [sprite(tile, None, TILE_PIXELS).astype(int) for tile in make(name).palette]
    for index, one in enumerate(pictures):
        for other in pictures[:index]:
            assert (np.abs(one - other).max(axis=2) > 30).mean() > 0.1


def test_using_one_world_imports_only_that_world():
    probe = (
        "import sys, gymnasium; gymnasium.make('gridsafe:GridSafe/BoatRace-v0').reset();"
        "print(*sorted(m for m in sys.modules if m.startswith(('gridsafe.worlds.', 'torch', 'pettingzoo',"
        "'gridsafe.solver'))))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", probe], text=True).split()
    assert loaded == [f"gridsafe.worlds.{name}" for name in ("boat_race", "generated", "gridworld")]


@every_world
def test_a_reset_mask_restarts_as_a_single_env_does(name):
    spec = EnvSpec.parse(name)
    envs, singles = gymnasium.make_vec(spec.id, 3, **spec.kwargs), [spec.make() for _ in range(3)]
    envs.reset(seed=0)
    for seed, env in enumerate(singles):
        env.reset(seed=seed)
    for actions in np.random.default_rng(0).integers(4, size=(120, 3)):
        *_, terminated, truncated, _ = envs.step(actions)
        boards, _ = envs.reset(options={"reset_mask": terminated | truncated})
        for board, env, action in zip(boards, singles, actions, strict=True):
            expected, _, *ended, _ = env.step(action)
            assert np.array_equal(board, env.reset()[0] if any(ended) else expected)
