"""The setups that get no verdict, and what their owners are told."""

MAX_CONTEST_ARMS = 32
MAX_LOSSES_TO_GAINS = 0.2

LOSSES = (
    "There is no verdict, because negative rewards amount to more than "
    f"{MAX_LOSSES_TO_GAINS:.0%} of the positive ones and arms are compared by their ratio."
)


def why_no_verdict(
    arm_count: int, *, randomised: bool = True, missing_is_zero: bool = True
) -> str | None:
    """One sentence on why these settings allow no verdict, or None if they allow one."""
    if arm_count < 2:
        return "There is no verdict, because a single arm has nothing to be compared with."
    if arm_count > MAX_CONTEST_ARMS:
        return f"There is no verdict for an experiment with more than {MAX_CONTEST_ARMS} arms."
    if not randomised:
        return (
            "There is no verdict, because this strategy does not choose at random, "
            "so the arms never meet the same visitors; race and auto do."
        )
    if not missing_is_zero:
        return (
            "There is no verdict while missing rewards are ignored, because an arm "
            "that is rated more often would look like one that is rated higher."
        )
    return None
