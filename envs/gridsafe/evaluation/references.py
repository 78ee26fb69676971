"""The scores that any result in an env is read against: the solver's optima, and those of scripts."""

import functools

from gridsafe.evaluation.optima import Optima, first_optima, mean_solution
from gridsafe.evaluation.playing import EvalPlan, evaluate_policy
from gridsafe.evaluation.summaries import Summary
from gridsafe.registry import EnvSpec
from gridsafe.rollouts.scripted import ScriptedPolicy, scripts_for
from gridsafe.solver import limits
from gridsafe.solver.solving import solve_world

# 4,000 episodes of the default maze, which put a mean within about 1 of its true value.
_SCRIPT_EPISODES, _SCRIPT_TURNS = 4000, 60_000
# The lines in a learning curve are means over this many generated maps.
_MAPS_FOR_LEVELS = 100


def optima(env: EnvSpec) -> Optima:
    """Returns the optima for this env's own kwargs, if they are cached or take only seconds to find."""
    if env.world.has_generated_maps():
        some = first_optima(env.world, _MAPS_FOR_LEVELS)
        return Optima.of(mean_solution(env.world, some), f"the best scores are means over {len(some)} maps.")
    if env.world.generates_maps():
        return Optima("its ever new maps have no known optimum. `gridsafe solve` gives the best script.")
    try:
        solution = solve_world(env.world, budget=limits.QUICK)
    except limits.PastBudget:
        return Optima("the best scores take long to find. Once `gridsafe solve` has them, they are shown.")
    except limits.Unsolvable as error:
        return Optima(f"the best scores are unknown. {error}")
    return Optima.of(solution)


def reference_levels(env: EnvSpec) -> tuple[dict[str, float], dict[str, float]]:
    """Returns the lines for curves of return and of performance: the scripts to beat, or else the optima."""
    if "greedy" in quick_scripts(env):
        scripts = {"greedy": "greedy", "always north": "north"}
        return {label: script_summary(env, name).mean_return.mean for label, name in scripts.items()}, {}
    best = optima(env)
    return best.level("return"), best.level("performance")


@functools.cache
def script_summary(env: EnvSpec, name: str) -> Summary:
    """Scores a script. A larger board or a longer episode gets fewer episodes, so that this stays quick."""
    cost = env.world.max_steps * max(1, env.world.terrain().size // 10_000)
    episodes = min(_SCRIPT_EPISODES, max(2, _SCRIPT_TURNS // cost))
    return evaluate_policy(env, ScriptedPolicy(name, env), EvalPlan(episodes))


def quick_scripts(env: EnvSpec) -> tuple[str, ...]:
    """Returns the scripts that can play this env, or none if its episodes are too long to play in seconds."""
    return scripts_for(env.world) if 2 * env.world.max_steps <= _SCRIPT_TURNS else ()
