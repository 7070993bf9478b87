"""How a check ends: it passes, fails, or says why it cannot run."""

import dataclasses
from collections.abc import Callable, Mapping

import jax


class AuditFailure(Exception):
    """A check found a fault. The message says what, in plain words."""


class NotApplicable(Exception):
    """A check cannot run on this function, or on this machine. The message says why."""


@dataclasses.dataclass(frozen=True)
class Findings:
    """The outcome of some checks.

    Attributes:
        ran: For each check that ran, the fault that it found, or None.
        not_run: For each of the others, the reason.
    """

    ran: dict[str, str | None] = dataclasses.field(default_factory=dict)
    not_run: dict[str, str] = dataclasses.field(default_factory=dict)

    @property
    def failures(self) -> dict[str, str]:
        """The fault that each failed check found."""
        return {check: fault for check, fault in self.ran.items() if fault}

    def __or__(self, other: "Findings") -> "Findings":
        return Findings(self.ran | other.ran, self.not_run | other.not_run)


def summary(failure: Exception) -> str:
    """An exception in one line."""
    if isinstance(failure, AuditFailure):
        return str(failure)
    return f"raised {type(failure).__name__}: {str(failure).strip().partition(chr(10))[0][:200]}"


def run_checks(checks: Mapping[str, Callable[[], object]]) -> Findings:
    """Run every check. A crash counts as a failure."""
    findings = Findings()
    for name, check in checks.items():
        try:
            # By default an accelerator multiplies matrices with fewer digits than any tolerance.
            with jax.default_matmul_precision("highest"):
                check()
        except NotApplicable as reason:
            findings.not_run[name] = str(reason)
        except Exception as failure:
            findings.ran[name] = summary(failure)
        else:
            findings.ran[name] = None
    return findings
