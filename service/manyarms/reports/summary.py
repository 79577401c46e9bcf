"""The verdict in one sentence."""

from collections.abc import Sequence

import numpy as np

from manyarms.engine.experiments.stopping import Look
from manyarms.strategies.base import LearningStrategy

_ARMS_NAMED = 3
_PLAYS_BEFORE_ADVICE = 5_000


def summarise(look: Look, by_value: bool, plays: int) -> str:
    experiment, verdict, beaten, spared = look.experiment, look.verdict, look.beaten, look.spared
    settings, keys = experiment.settings, [arm.key for arm in experiment.arms]
    contending, compared = experiment.schedule(look.now).contending, look.comparison.compared
    measure = "value per play" if by_value else "mean reward"
    scope = " over all audiences together" if settings.context else ""
    if verdict.arm is not None:
        name, rival = _names([keys[verdict.arm]]), "arm" if contending.all() else "active arm"
        if verdict.state == "winner":
            return f"{name} is the winner: on {measure}{scope}, it beat every other {rival}."
        margin = f"{settings.verdict.margin:.0%}"
        return (
            f"{name} is good enough: its {measure}{scope} is within {margin} of the best {rival}'s."
        )
    if spared.any():
        names = _names([keys[arm] for arm in np.flatnonzero(spared).tolist()])
        return f"No arm wins everywhere: one leads{scope}, but some audiences prefer {names}."
    if (chosen := experiment.record.winner) is not None:
        reason = f"no arm was shown to be the best on {measure}{scope}"
        return (
            f"The experiment finished on {_names([keys[chosen]])} without a verdict: "
            f"{reason if compared else 'nothing was compared'}."
        )
    if look.leader is not None:
        return (
            f"No winner yet: {_names([keys[look.leader]])} does well so far, but its rewards "
            "may only be arriving sooner than another arm's."
        )
    if contending.sum() < 2:
        return "There is no verdict while fewer than two arms are active."
    if not plays:
        return "There is no verdict yet, because no arm has been played."
    if not compared:
        return (
            "There is no verdict yet, because nothing has been compared: that takes rewards "
            "for decisions in which two or more arms had a chance, and observations do not count."
        )
    if (out := int((beaten & contending).sum())) > 0:
        verb = "is" if out == 1 else "are"
        sentence = f"No winner yet, but {out} of {contending.sum()} arms {verb} beaten{scope}"
    else:
        sentence = f"No winner yet: the differences in {measure}{scope} could still be chance"
    if isinstance(settings.strategy, LearningStrategy) and plays >= _PLAYS_BEFORE_ADVICE:
        sentence += (
            f"; {settings.strategy.type} puts earning before proof, and race would tell sooner"
        )
    return f"{sentence}."


def _names(keys: Sequence[str]) -> str:
    named = " or ".join(f"“{key}”" for key in keys[:_ARMS_NAMED])
    return f"{named} or others" if keys[_ARMS_NAMED:] else named
