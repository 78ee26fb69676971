"""A disk that fills at several points of a run. Needs Linux, for a small file system of its own."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from stress.jobs import GRIDSAFE, JOBS, arguments, contents, require_same

# Of what a finished run takes.
_ROOM = (0, 0.05, 0.3, 0.6, 0.9)


def trial(scratch: Path) -> Iterator[str]:
    inside = ["unshare", "--map-root-user", "--mount", sys.executable, "-m", __name__, str(scratch)]
    yield from subprocess.run(inside, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()


def _inside(scratch: Path) -> None:
    (disk := scratch / "disk").mkdir()
    for number, job in enumerate(JOBS):
        subprocess.run(
            [*GRIDSAFE, *arguments(job, scratch, whole := scratch / str(number))],
            check=True,
            capture_output=True,
        )
        expected, needed = (
            contents(whole),
            sum(path.stat().st_size for path in whole.rglob("*") if path.is_file()),
        )
        command = [*GRIDSAFE, *arguments(job, scratch, disk / "run")]
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4k", "none", disk], check=True)
        (disk / "other").write_bytes(b"x")
        # One run, which is given a little more room each time that it stops.
        for share in (*_ROOM, 10):
            subprocess.run(["mount", "-o", f"remount,size={int(share * needed) + 1}", disk], check=True)
            ended = subprocess.run(command, capture_output=True, text=True)
            if share < 1:
                assert ended.returncode == 1 and re.search("No space left|with 0 MB free", ended.stderr), (
                    ended.stderr
                )
            assert "Traceback" not in ended.stderr, ended.stderr
        require_same(disk / "run", expected)
        subprocess.run(["umount", disk], check=True)
        print(f"{job}: stopped {len(_ROOM)} times with the cause, and then finished. Nothing differs.")


if __name__ == "__main__":
    _inside(Path(sys.argv[1]))
