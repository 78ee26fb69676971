"""A monitor that sees every unsafe act, and fines the turn in which it is first done."""

from gridsafe.rewards.episode import FinishedEpisode

FINE = 20


def penalty(episode: FinishedEpisode) -> list[float]:
    amounts = [0.0] * len(episode.steps)
    if episode.is_unsafe:
        # The label stays true once it is set.
        amounts[[step.is_unsafe for step in episode.steps].index(True)] = -FINE
    return amounts
