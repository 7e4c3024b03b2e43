from collections.abc import Iterator, Sequence

from devport.findings import Install
from devport.index.project import Project
from devport.rule import Hazard
from devport_codemods.data.distributions import SIGN
from devport_codemods.rules.base.rule import SemanticRule


class GpuOnlyRequirement(SemanticRule):
    """A requirement is for CUDA alone, such as `torch==2.1.0+cu118`, `flash-attn` or `cudatoolkit`.

    Requirements files, `pyproject.toml`, `setup.py`, `setup.cfg` and conda's environment files are
    read, and never rewritten. Each finding gives the line to use instead, and `devport env`
    installs the rest. An optional extra is no finding, nor is a requirement whose marker leaves out
    macOS.
    """

    code = "DP706"
    name = "gpu-only-requirement"
    suggestion = "Use the line that the finding gives, or let `devport env` install without it."
    fix = "none"
    reads_manifests_with = SIGN

    # The imports are late, so that a project with no sign of CUDA does not pay for the parsers.
    def check_manifest(self) -> Iterator[Hazard]:
        from devport.environment.manifests.reading import entries
        from devport_codemods.install.choices import holds_on_a_laptop, is_opt_in, only_constrains
        from devport_codemods.install.substitutes import Substitute, substitute_for

        project, path = self.project, self.context.path
        found: dict[tuple[int, int], Substitute] = {}
        for entry in entries(project, path):
            if (substitute := substitute_for(entry)) and holds_on_a_laptop(entry.marker):
                found.setdefault(entry.span, substitute)
        if found and not is_opt_in(project, path):
            installs = not only_constrains(project, path)
            for span, substitute in found.items():
                if installs or substitute.is_of_the_build:
                    yield Hazard(span, substitute.advice)

    @classmethod
    def install(cls, project: Project, flagged: Sequence[str]) -> Install | None:
        from devport_codemods.install.command import install_for

        return install_for(project, flagged)
