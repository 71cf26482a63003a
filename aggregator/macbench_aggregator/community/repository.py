"""Where a board lives on GitHub. Its addresses are derived from the repository, never invented."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from macbench_aggregator.community import git

GITHUB = "https://github.com"
# In .github/ISSUE_TEMPLATE. GitHub writes the label of its field into each issue, as a heading.
FORM, FORM_HEADING = "report.yml", "### Signed report"


@dataclass(frozen=True)
class Repository:
    # OWNER/NAME.
    name: str
    server: str = GITHUB

    @classmethod
    def of(cls, folder: Path) -> Self | None:
        """From the variables of a workflow's run, or else from the clone that holds the folder."""
        if name := os.environ.get("GITHUB_REPOSITORY"):
            return cls(name, os.environ.get("GITHUB_SERVER_URL") or GITHUB)
        name = git.github_origin(folder)
        return cls(name) if name else None

    @property
    def url(self) -> str:
        return f"{self.server}/{self.name}"

    @property
    def form_url(self) -> str:
        return f"{self.url}/issues/new?template={FORM}"

    @property
    def pages_url(self) -> str | None:
        """Where GitHub Pages serves it, unless it has a domain of its own."""
        if self.server != GITHUB:
            return None
        owner, _, name = self.name.partition("/")
        host = f"{owner.lower()}.github.io"
        return f"https://{host}" if name.lower() == host else f"https://{host}/{name}"

    def attachments(self, text: str) -> list[str]:
        """The addresses in an issue's text that are those of files uploaded to GitHub."""
        folders = f"(?:user-attachments|{re.escape(self.name)})"
        pattern = rf"{re.escape(self.server)}/{folders}/files/[0-9]{{1,20}}/\w[\w.-]{{0,200}}"
        return list(dict.fromkeys(re.findall(pattern, text, re.ASCII)))
