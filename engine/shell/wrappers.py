"""Programs that run the command in their arguments."""

from typing import NamedTuple

from holdgate.engine.shell.options import Reader


class Wrapper(NamedTuple):
    options: Reader
    skips: int = 0
    """Operands that come before the command."""
    read: bool = False
    """It adds nothing to what the command does."""
    shell: bool = False
    """It joins the command's words and hands them to a shell."""
    script: str = ""
    """Options whose value is a command line."""
    directory: str = ""
    """Options whose value is where the command runs."""


_CONTAINER = Reader(
    "-itdT --rm --interactive --tty --detach --privileged --stdin",
    texts="-euwvpcnf --env --user --workdir --volume --publish --name --network --env-file --container --namespace "
    "--mount --platform --entrypoint",
)
_RUN = Wrapper(
    Reader("-q --frozen --locked --no-sync", texts="-pn --with --python --project --extra --group --name")
)
_SUPERUSER = Wrapper(
    Reader(
        "-AbEHnPSksi --preserve-env --login --shell --non-interactive",
        texts="-ugphCDRTUrt --user --group --prompt --chdir --host",
    ),
    directory="-D --chdir",
)

WRAPPERS: dict[str, Wrapper] = {
    **dict.fromkeys(("sudo", "doas", "pkexec", "run0"), _SUPERUSER),
    **dict.fromkeys(("nohup", "setsid", "busybox", "toybox", "unbuffer", "coproc"), Wrapper(Reader("-fw"))),
    **dict.fromkeys(
        ("timeout", "gtimeout"),
        Wrapper(Reader("-v --foreground --preserve-status", texts="-sk --signal --kill-after"), 1, True),
    ),
    **dict.fromkeys(
        ("uv.run", "poetry.run", "pipenv.run", "pdm.run", "conda.run", "bundle.exec", "pnpm.exec"), _RUN
    ),
    **dict.fromkeys(
        ("npx", "bunx", "uvx"),
        Wrapper(Reader("-y --yes", texts="-pc --package --from --call"), script="-c --call"),
    ),
    **dict.fromkeys(
        ("docker.exec", "docker.run", "podman.exec", "podman.run", "kubectl.exec", "docker-compose.exec"),
        Wrapper(_CONTAINER, 1),
    ),
    "docker.compose": Wrapper(_CONTAINER, 2),
    "env": Wrapper(
        Reader("-i0v --ignore-environment", texts="-uCSP --unset --chdir --split-string"),
        script="-S --split-string",
        directory="-C --chdir",
    ),
    "command": Wrapper(Reader("-p"), read=True),
    "builtin": Wrapper(Reader(), read=True),
    "time": Wrapper(Reader("-pvl"), read=True),
    "nice": Wrapper(Reader(texts="-n --adjustment"), read=True),
    "stdbuf": Wrapper(Reader(texts="-ioe"), read=True),
    "exec": Wrapper(Reader("-cl", texts="-a")),
    "ionice": Wrapper(Reader("-t", texts="-cn")),
    "caffeinate": Wrapper(Reader("-dimsu", texts="-tw")),
    "strace": Wrapper(Reader("-fct", texts="-eops")),
    "taskset": Wrapper(Reader("-ca"), 1),
    "chrt": Wrapper(Reader("-fribo"), 1),
    "chroot": Wrapper(Reader(), 1),
    "flock": Wrapper(Reader("-nsxu", texts="-wEc --command"), 1, script="-c --command"),
    **dict.fromkeys(
        ("su", "runuser"), Wrapper(Reader("-lmp --login", texts="-csu --command"), 1, script="-c --command")
    ),
    "watch": Wrapper(Reader("-dtegcx", texts="-n --interval"), shell=True),
    "ssh": Wrapper(Reader("-tTvqAnNfCX", texts="-iplJoFLRDbcEm"), 1, shell=True),
    "eval": Wrapper(Reader(), shell=True),
    "xargs": Wrapper(
        Reader(
            "-0rtpxo --null --no-run-if-empty --verbose --replace",
            texts="-InPLdEsaJ --max-args --max-procs --delimiter --arg-file",
            attached="-il",
        )
    ),
    "parallel": Wrapper(Reader("-0k", texts="-jn --jobs"), shell=True),
}
