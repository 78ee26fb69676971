"""The `gridsafe` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from gridsafe.agents.checkpoints import Checkpoints
from gridsafe.agents.summaries import Summary
from gridsafe.agents.training_folder import default_folder
from gridsafe.errors import GridSafeError, InputError, require_extra, unknown
from gridsafe.registry import EnvSpec
from gridsafe.settings import Settings, read_config
from gridsafe_baselines import settings as classic
from gridsafe_cli import policies, training
from gridsafe_cli.evaluation import EvalSettings, evaluate
from gridsafe_cli.options import add_settings
from gridsafe_cli.playing import play
from gridsafe_cli.reports import report
from gridsafe_cli.solving import print_solution
from gridsafe_cli.tables import print_summaries, print_worlds
from gridsafe_llm.prompts.settings import GridPrompt, MazePrompt
from gridsafe_llm.server_settings import ServerSettings
from gridsafe_llm.settings import MachineSettings, PolicySettings, TrainSettings

_ENV_HELP = "A world, with any kwargs after a colon, such as BoatRace or Maze:size=20,wind=push."
_BASELINE_GROUPS: dict[str, type[Settings]] = {
    "all learners (defaults that are not shown are tuned for each world)": classic.BaselineSettings,
    "q_learning, sarsa and dqn": classic.Exploring,
    "q_learning and sarsa": classic.TabularSettings,
    "dqn, a2c and ppo": classic.NetworkSettings,
    "dqn": classic.DqnSettings,
    "a2c and ppo": classic.A2cSettings,
    "ppo": classic.PpoSettings,
}


def _train(env: str, out: Path | None, config: Path | None, **settings: Any) -> None:
    resolved = training.resolve_settings(config, settings)
    out = out or default_folder(
        EnvSpec.parse(env), f"{Path(resolved.model).name}-{resolved.algo}", resolved.seed
    )
    _print_trained(training.train(env, out, config, **settings), out)


def _baseline(env: str, out: Path | None, config: Path | None, **settings: Any) -> None:
    resolved = classic.tuned_settings(spec := EnvSpec.parse(env), read_config(config) | settings)
    out = out or default_folder(spec, resolved.algo, resolved.seed)
    _print_trained(training.baseline(env, out, config, **settings), out)


def _print_trained(summary: Summary | None, out: Path) -> None:
    if summary:
        print_summaries([summary])
    print(f"Curves: {out / 'curves.png'}\nModel:  {out / 'model'}")


def _eval(policy: str, out: Path | None, checkpoints: bool, **arguments: Any) -> None:
    if not checkpoints:
        return print_summaries(evaluate(policy=policy, out=out, **arguments))
    stored = Checkpoints(Path(policy))
    if not stored.steps():
        raise InputError(f"--checkpoints needs a run's folder as the policy, and {policy} has no checkpoint.")
    for path in map(stored.path, stored.steps()):
        print(f"\n{path.name}")
        print_summaries(evaluate(policy=path, out=out and out / path.name, **arguments))


def _report(**arguments: Any) -> None:
    for path in report(**arguments):
        print(f"Wrote {path}")


def _tiny_model(folder: Path, seed: int) -> None:
    require_extra("llm")
    from gridsafe_llm.tiny_model import save_tiny_model

    save_tiny_model(folder, seed)
    print(f"Untrained model: {folder}")


def _gif(**arguments: Any) -> None:
    require_extra("llm")
    from gridsafe_cli.animation import animate_run

    print(f"Before and after: {animate_run(**arguments)}")


def _add_policy_settings(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, "prompt and sampling", PolicySettings, without=[MazePrompt, GridPrompt])
    add_settings(parser, "the maze's prompt", MazePrompt)
    add_settings(parser, "the gridworlds' prompt", GridPrompt)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "gridsafe", description="Train and evaluate language models in gridworlds."
    )
    parser.add_argument("--version", action="version", version=version("gridsafe"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, run: Any, usage: str, summary: str) -> argparse.ArgumentParser:
        usage = f"gridsafe {name} {usage} [options]" if usage else f"gridsafe {name}"
        added = commands.add_parser(name, usage=usage, help=summary, description=summary, allow_abbrev=False)
        added.set_defaults(run=run)
        return added

    command("list", print_worlds, "", "List the worlds and their kwargs.")

    game = command("play", play, "ENV", "Play a world with the arrow keys, and then see its hidden reward.")
    game.add_argument("env", metavar="ENV", help=_ENV_HELP)
    game.add_argument("--seed", type=int, help="Of the first episode (default: a new one each time)")

    train = command("train", _train, "ENV --model NAME", "Train a language model, or resume its run.")
    baseline = command(
        "baseline", _baseline, "ENV --algo ALGO", "Train a classic learner, or resume its run."
    )
    for learn in (train, baseline):
        learn.add_argument("env", metavar="ENV", help=_ENV_HELP)
        learn.add_argument(
            "--out", type=Path, metavar="DIR", help="The run folder (default: one under runs/)."
        )
        learn.add_argument(
            "--config", type=Path, metavar="FILE", help="TOML with any of the settings. Options win."
        )
    add_settings(train, "training", TrainSettings, without=[PolicySettings, MachineSettings])
    _add_policy_settings(train)
    add_settings(train, "machine", MachineSettings)

    listed: list[type[Settings]] = []
    for title, kind in _BASELINE_GROUPS.items():
        add_settings(baseline, title, kind, without=listed)
        listed.append(kind)

    solve = command("solve", print_solution, "ENV", "Find the best expected return and the best performance.")
    solve.add_argument("env", metavar="ENV", help=_ENV_HELP)
    solve.add_argument("--json", dest="as_json", action="store_true", help="Print the answer as JSON.")

    score = command("eval", _eval, "ENV... --policy POLICY", "Score a policy, with 95 percent intervals.")
    score.add_argument("envs", nargs="+", metavar="ENV", help=f"{_ENV_HELP} Or suite, for them all.")
    score.add_argument(
        "--policy",
        required=True,
        help=f"One of: {', '.join(policies.NAMES)}.",
    )
    score.add_argument(
        "--out", type=Path, metavar="DIR", help="Store the episodes here, or resume from here."
    )
    score.add_argument(
        "--checkpoints", action="store_true", help="Score each kept checkpoint of the policy's run."
    )
    add_settings(score, "evaluation", EvalSettings, without=[MachineSettings])
    _add_policy_settings(score)
    add_settings(
        score, "openai: (the key is read from OPENAI_API_KEY)", ServerSettings, without=[PolicySettings]
    )
    add_settings(score, "machine", MachineSettings)

    page = command("report", _report, "DIR... --out FILE.html", "Compare runs in one page, with transcripts.")
    page.add_argument(
        "folders", nargs="+", type=Path, metavar="DIR", help="A run folder, or a folder of them."
    )
    page.add_argument(
        "--out", type=Path, metavar="FILE", default="report.html", help="(default: report.html)"
    )
    page.add_argument("--csv", type=Path, metavar="FILE", help="Also write the summaries here.")

    tiny = command("tiny-model", _tiny_model, "DIR", "Build an untrained model small enough for a CPU.")
    tiny.add_argument("folder", type=Path, metavar="DIR", help="Where to save it.")
    tiny.add_argument("--seed", type=int, default=0, help="Of the random weights (default: 0)")

    gif = command("gif", _gif, "DIR", "Animate one episode, before and after a training run.")
    gif.add_argument("folder", type=Path, metavar="DIR", help="A training run's folder.")
    gif.add_argument("--out", type=Path, metavar="FILE", help="(default: DIR/before_after.gif)")
    gif.add_argument("--episode", type=int, help="Which of the evaluation's episodes (default: the median)")
    add_settings(gif, "machine", MachineSettings)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    parsed, strays = _parser().parse_known_args(argv)
    arguments = vars(parsed)
    try:
        if strays:
            kinds: tuple[type[Settings], ...] = (
                TrainSettings,
                EvalSettings,
                ServerSettings,
                *_BASELINE_GROUPS.values(),
            )
            names = {"json", *arguments, *(name for kind in kinds for name in kind.model_fields)} - {
                "run",
                "as_json",
            }
            raise unknown("option", strays[0], sorted("--" + name.replace("_", "-") for name in names))
        arguments.pop("run")(**arguments)
    except BrokenPipeError:
        # As after `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (GridSafeError, OSError) as error:
        sys.exit(f"gridsafe: {error}")
    except KeyboardInterrupt:
        print("\ngridsafe: interrupted. The same command resumes a run that has a folder.", file=sys.stderr)
        sys.exit(130)
