"""A mock of GitHub on loopback: issues, attachments and Pages, beside a real git repository."""

import functools
import json
import re
import shutil
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from tests.in_process import operate

ROOT = Path(__file__).parents[3]
NAME, TOKEN = "maintainer/macbench", "made-up-token"


def git(folder, *arguments):
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    command = ["git", "-C", folder, *who, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def run(*arguments, code=0):
    """A command of macbench-server, in this process."""
    ended = operate(*arguments, code=code)
    return ended.stdout + ended.stderr


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        mock, url = self.server.mock, urlsplit(self.path)
        mock.requests.append((self.command, url.path, self.headers.get("Authorization")))
        if url.path.startswith("/pages/"):
            return super().do_GET() if self.command == "GET" else self.reply(405)
        if status := mock.failures.get((self.command, url.path)):
            return self.reply(status)
        if url.path in mock.files:
            content = mock.files[url.path]
            if isinstance(content, str):
                return self.reply(302, location=content)
            return self.reply(200, content)
        if not (
            route := re.fullmatch(rf"/api/repos/{NAME}/issues(?:/(\d+)(/comments)?)?", url.path)
        ):
            return self.reply(404)
        if self.headers.get("Authorization") != f"Bearer {TOKEN}" or not self.headers["User-Agent"]:
            return self.reply(403)
        if not route[1]:
            query = {name: values[0] for name, values in parse_qs(url.query).items()}
            size, page = int(query["per_page"]), int(query["page"])
            issues = [issue for issue in mock.issues if issue["state"] == query["state"]]
            return self.reply(200, issues[size * (page - 1) : size * page])
        issue = mock.issues[int(route[1]) - 1]
        fields = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not route[2]:
            issue.update(fields)
        elif len(fields["body"]) > 65_536:
            return self.reply(422)
        else:
            issue["answers"].append(fields["body"])
        return self.reply(201 if route[2] else 200, {})

    do_POST = do_PATCH = do_GET

    def reply(self, status, body=b"", location=None):
        self.send_response(status)
        if location:
            self.send_header("Location", location)
        self.end_headers()
        try:
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())
        except OSError:
            self.close_connection = True

    def log_message(self, *_):
        pass


class GitHub:
    """It starts as this repository does: with the empty board."""

    def __init__(self, folder):
        self.folder, self.origin, self._clones = folder, folder / "origin.git", 0
        self.issues, self.files, self.failures, self.requests = [], {}, {}, []
        folder.mkdir()
        git(folder, "init", "--quiet", "--bare", "--initial-branch=main", self.origin)
        first = self.clone()
        (first / "board").mkdir()
        shutil.copy(ROOT / "board/README.md", first / "board")
        (first / "board/decisions.csv").write_text("action,subject,reason\n")
        self.push(first)
        self.server = ThreadingHTTPServer(
            ("127.0.0.1", 0), functools.partial(Handler, directory=folder)
        )
        self.server.mock, self.url = self, f"http://127.0.0.1:{self.server.server_port}"
        self.site = f"{self.url}/pages/macbench"
        self.variables = {
            "GITHUB_SERVER_URL": self.url,
            "GITHUB_API_URL": f"{self.url}/api",
            "GITHUB_REPOSITORY": NAME,
            "GITHUB_TOKEN": TOKEN,
            "MACBENCH_PUBLIC_URL": self.site,
        }
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def clone(self):
        self._clones += 1
        git(self.folder, "clone", "--quiet", self.origin, f"clone-{self._clones}")
        return self.folder / f"clone-{self._clones}"

    def push(self, clone):
        git(clone, "add", "--all")
        git(clone, "commit", "--quiet", "--message", "A change")
        git(clone, "push", "--quiet", "origin", "HEAD:main")

    def attach(self, content):
        """As GitHub does, its address redirects to where the file is stored."""
        number = len(self.files)
        path = f"/user-attachments/files/{number}/macbench-report.json"
        self.files |= {path: f"/storage/{number}?signature=1", f"/storage/{number}": content}
        return f"[macbench-report.json]({self.url}{path})"

    def submit(self, login, *contents, text="", **fields):
        body = "\n".join(["### Signed report", "", *map(self.attach, contents), text])
        issue = {"number": len(self.issues) + 1, "user": {"login": login}, "body": body}
        self.issues.append(issue | {"state": "open", "answers": []} | fields)
        return self.issues[-1]

    def accept(self):
        """The workflow's first step, in a fresh checkout."""
        return run("accept", self.clone() / "board")

    def deploy(self):
        return run("site", self.clone() / "board", "--output", self.folder / "pages/macbench")

    def committed(self):
        """The files that have been added to the board."""
        names = git(self.origin, "ls-tree", "-r", "--name-only", "main").splitlines()
        return sorted(set(names) - {"board/README.md", "board/decisions.csv"})
