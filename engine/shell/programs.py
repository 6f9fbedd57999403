"""The table of programs. A key is a program with its subcommands, and becomes the tool type."""

from holdgate.engine.shell.options import Reader


def names(listing: str) -> frozenset[str]:
    return frozenset(listing.split())


def each(listing: str, reader: Reader, prefix: str = "") -> dict[str, Reader]:
    return {prefix + name: reader for name in listing.split()}


NONE = ""
_ONE_FILE = r"[^\n*?\[]*"  # a second operand would be written

_GREP = Reader(
    flags="-EFGPiyvwxcLloqsbHhnTZzaIrRU --extended-regexp --fixed-strings --basic-regexp --perl-regexp --ignore-case "
    "--no-ignore-case --invert-match --word-regexp --line-regexp --count --color --colour --files-without-match "
    "--files-with-matches --only-matching --quiet --silent --no-messages --byte-offset --with-filename --no-filename "
    "--line-number --initial-tab --null --null-data --text --recursive --dereference-recursive --line-buffered "
    "--binary --no-group-separator",
    paths="-f --file --include --exclude-from",
    texts="-emABCd --regexp --max-count --after-context --before-context --context --exclude --exclude-dir --label "
    "--binary-files --group-separator --directories",
    script="-ef --regexp --file",
    recursive="-rRd --recursive --dereference-recursive --directories",
)
_AWK = Reader(
    texts="-Fv --field-separator --assign", flags="--posix --csv", runs="-flE --file --load --exec", script=""
)
_FD = Reader(
    flags="-HIusigFalLp01q --hidden --no-ignore --no-ignore-vcs --unrestricted --case-sensitive --ignore-case --glob "
    "--regex --fixed-strings --absolute-path --list-details --follow --full-path --print0 --quiet --prune "
    "--strip-cwd-prefix --one-file-system",
    paths="--search-path --ignore-file",
    texts="-edtESocj --extension --max-depth --min-depth --exact-depth --type --exclude --size --owner --color "
    "--threads --changed-within --changed-before --newer --older --max-results --and --format",
    runs="-xX --exec --exec-batch",
    script="",
    recursive=True,
)
_COMPRESSOR = Reader(
    flags="-cdltvqk --stdout --decompress --list --test", needs="-clt --stdout --list --test"
)

READERS: dict[str, Reader] = {
    **each(
        "cat tac nl head tail rev od hexdump hd strings fold fmt expand unexpand paste join comm cmp column colrm pr "
        "zcat gzcat bzcat xzcat",
        Reader("*", prints=True),
    ),
    **each(
        "wc stat readlink realpath df md5 md5sum sha1sum "
        "sha224sum sha256sum sha384sum sha512sum shasum b2sum cksum sum zipinfo tsort",
        Reader("*"),
    ),
    **each(
        "echo true false pwd whoami id groups uname arch nproc uptime basename dirname seq tr which whereis type tty "
        "logname who w users free lscpu lsmem locale getconf sw_vers lsb_release vm_stat cal expr factor numfmt sleep "
        "lsblk pidof",
        Reader("*", files=False),
    ),
    **each("grep egrep fgrep zgrep", _GREP),
    **each("awk gawk mawk nawk", _AWK),
    **each("fd fdfind", _FD),
    **each("gzip gunzip bzip2 xz", _COMPRESSOR),
    **each("ls dir", Reader("*", texts="-I --ignore --hide", recursive="-R --recursive")),
    **each("less more", Reader("-NSRFXr", operands=r"[^+]*", prints=True)),
    **each(
        "base64 base32",
        Reader("-dD --decode", paths="-i", texts="-w --wrap", operands=_ONE_FILE, prints=True),
    ),
    **each(
        "eza exa",
        Reader("-1laAhRTFdrG --long --all --tree --git --icons", texts="-LIs --level", recursive=True),
    ),
    "du": Reader("*", paths="-X", texts="-dt --exclude --max-depth"),
    "cut": Reader("*", texts="-dfcb --delimiter --output-delimiter", prints=True),
    "diff": Reader("*", paths="-X", texts="-xI --exclude --label", recursive=True, prints=True),
    "printf": Reader(files=False),
    "tree": Reader(
        "-adlfxqNQpugshDFvtcUriASnCJX --dirsfirst --filesfirst --noreport --prune --du --si --gitignore --matchdirs "
        "--ignore-case --inodes",
        paths="-P",
        texts="-LI --filelimit --charset --sort --timefmt",
        recursive=True,
    ),
    "file": Reader("-bihLkNzI --brief --mime --mime-type --mime-encoding --dereference --extension"),
    "sort": Reader(
        "-bdfgiMhnRrVcCmsuz --numeric-sort --reverse --unique --human-numeric-sort --version-sort --ignore-case "
        "--general-numeric-sort --stable --check --month-sort --ignore-leading-blanks --zero-terminated --merge",
        texts="-ktS --key --field-separator --sort --parallel --buffer-size",
        runs="--compress-program",
        prints=True,
    ),
    "uniq": Reader(
        "-cdDiuz --count --repeated --all-repeated --ignore-case --unique --group",
        texts="-fsw --skip-fields --skip-chars --check-chars",
        operands=_ONE_FILE,
    ),
    "shuf": Reader("-erz", texts="-ni --head-count", prints=True),
    "xxd": Reader("-abipuEed", texts="-cgls", operands=_ONE_FILE),
    "iconv": Reader("-cls", texts="-ft --from-code --to-code", prints=True),
    "bat": Reader(
        "-pnAP --plain --number --no-pager", texts="-lr --language --line-range --style", prints=True
    ),
    "date": Reader(
        "-uRj --utc --universal --iso-8601 --rfc-3339 --rfc-email",
        paths="-r --reference",
        texts="-dv --date",
        attached="-I",
        operands=r"(?:\+.*)?",
        files=False,
    ),
    "hostname": Reader("-sfdiI --short --fqdn", operands=NONE),
    # BSD's bare `e` and macOS's -E show each process's environment.
    "ps": Reader(
        "-AadefFHjlLmNrTuwx --forest --no-headers",
        texts="-oOpCUGt --sort --pid --ppid --user --format",
        operands=r"(?:[auxwfjlmr]+|[\d,]+)?",
        files=False,
    ),
    "pgrep": Reader("-aflcinovx", texts="-uUP", files=False),
    "lsof": Reader("-nPtalw", texts="-pcu", attached="-is"),
    "ss": Reader("-tulpnasxeo", files=False),
    "netstat": Reader("-tulpnasrv", files=False),
    "cloc": Reader("--by-file --quiet --json", texts="--exclude-dir --include-lang", recursive=True),
    "tokei": Reader("-f --files", texts="-est --exclude --sort --types", recursive=True),
    "rg": Reader(
        flags="-FiSsvwxcloqbHInNpPUuLa0. --files --hidden --no-ignore --no-ignore-vcs --follow --fixed-strings "
        "--ignore-case --smart-case --case-sensitive --invert-match --word-regexp --line-regexp --count "
        "--count-matches --files-with-matches --files-without-match --only-matching --quiet --with-filename "
        "--no-filename --line-number --no-line-number --column --heading --no-heading --pretty --vimgrep --json "
        "--stats --trim --pcre2 --multiline --multiline-dotall --text --null --type-list --no-messages --no-config "
        "--byte-offset --passthru --unrestricted --crlf --binary --max-columns-preview --include-zero --sort-files",
        paths="-fg --file --glob --iglob --ignore-file --type-add",
        texts="-etTmABCMrjdE --regexp --type --type-not --max-count --after-context --before-context --context "
        "--max-columns --replace --threads --max-depth --maxdepth --max-filesize --color --colors --sort --sortr "
        "--encoding --engine --context-separator",
        runs="--pre --hostname-bin",
        script="-ef --regexp --file --files --type-list",
        recursive=True,
    ),
    **each(
        "ag ack",
        Reader(
            "-isSvwQlLcou --literal --ignore-case --count --hidden --nocolor --nogroup --column --python --js --go",
            paths="-G",
            texts="-ABCm --ignore --ignore-dir --depth",
            runs="--pager",
            script="",
            recursive=True,
        ),
    ),
    **each(
        "sed gsed",
        Reader(
            "-nErsuz --quiet --silent --regexp-extended --separate --null-data --posix --sandbox",
            texts="-e --expression",
            runs="-f --file",
            script="-e --expression",
            prints=True,
        ),
    ),
    "jq": Reader(
        "-rjcnsSeRaCM --raw-output --join-output --compact-output --null-input --slurp --sort-keys --exit-status "
        "--raw-input --ascii-output --color-output --monochrome-output --tab --stream --seq --args --jsonargs",
        texts="--indent",
        script="",
    ),
    "yq": Reader(
        "-rjcnSeCMPNy --prettyPrint --no-colors --no-doc --unwrapScalar --exit-status --raw-output",
        texts="-opI --output-format --input-format --indent",
        script="",
    ),
    "tar": Reader(
        "-tvzjJ --list --verbose --gzip --bzip2 --xz",
        paths="-f --file",
        runs="-IF --use-compress-program --to-command --checkpoint-action --rsh-command --info-script",
        needs="-t --list",
    ),
    "unzip": Reader("-lvtqZ", needs="-lvtZ"),
    **each("pip.list pip.show pip.freeze", Reader("-fv --files --verbose", texts="--format", files=False)),
    **each("npm.ls npm.list", Reader("-g --all --json --global", texts="--depth", files=False)),
    **each(
        "docker.ps docker.images",
        Reader("-aq --all --quiet --no-trunc", texts="-f --filter --format", files=False),
    ),
    **each("go.version docker.version", Reader(operands=NONE)),
}

LANGUAGES = names(
    "python pypy node nodejs deno bun ruby perl php lua rscript osascript tsx ts-node pwsh powershell"
)
SHELLS = names("sh bash zsh dash ksh ash fish csh tcsh")
PROJECT_RUNNERS = names(
    "make gmake just task rake npm npx pnpm pnpx yarn bunx cargo go pytest tox nox mvn gradle bazel cmake ninja dotnet "
    "uv uvx poetry pipenv pdm hatch bundle composer mix jest vitest eslint tsc java swift pre-commit rails source"
)
PRINTS_VERSION = (
    LANGUAGES | SHELLS | READERS.keys() | PROJECT_RUNNERS - names("yarn pnpm mvn gradle bazel source")
) | names(
    "git gh pip docker rustc rustup gcc cc clang g++ javac gem psql mysql sqlite3 curl wget terraform helm "
    "brew ruff mypy black find openssl holdgate"
)
SHORT_VERSION = {
    "node": "-v",
    "npm": "-v",
    "ruby": "-v",
    "php": "-v",
    "docker": "-v",
    "java": "-version",
} | dict.fromkeys(("python", "pip", "cargo", "rustc"), "-V")
SHOWS_ENVIRONMENT = names("printenv set export declare typeset compgen history alias")
NETWORK = names(
    "curl wget http https xh nc ncat netcat socat telnet ssh scp sftp ftp rsync rclone ping dig nslookup host mail "
    "sendmail aws gcloud gsutil az"
)

_PACKAGES = (
    "install i ci add remove rm uninstall update upgrade run exec test build start publish init list ls"
)
SUBCOMMANDS: dict[str, frozenset[str]] = {
    **dict.fromkeys(
        ("npm", "pnpm", "yarn", "bun"), names(f"{_PACKAGES} info audit outdated view link pack dlx version")
    ),
    **dict.fromkeys(
        ("brew", "apt", "apt-get", "gem", "poetry", "pipx"), names(f"{_PACKAGES} info search show purge")
    ),
    **dict.fromkeys(
        ("docker", "podman"),
        names(
            "ps images version info inspect logs run exec build pull push start stop restart kill rm rmi cp compose "
            "volume network system image container login"
        ),
    ),
    "pip": names("install uninstall download list show freeze check config wheel"),
    "uv": names("run add remove sync lock pip tool venv build publish python tree"),
    "cargo": names(
        "build check test run bench clippy fmt doc add remove update install publish clean tree metadata"
    ),
    "go": names("build test run vet fmt get install mod generate list env doc version clean"),
    "kubectl": names(
        "get describe logs apply create delete edit exec patch scale rollout config cp port-forward top"
    ),
    "helm": names("install upgrade uninstall rollback list status template repo"),
    "terraform": names("init plan apply destroy validate fmt show output state import"),
    "systemctl": names("status start stop restart reload enable disable mask kill"),
}
GLOBAL_OPTIONS = {
    "kubectl": Reader(texts="-n --namespace --context --kubeconfig"),
    "docker": Reader(texts="-H --host --context"),
    "npm": Reader("-gs --silent", texts="-w --prefix --workspace"),
    "systemctl": Reader("--user --now --no-pager"),
}
"""Options that may come before a subcommand."""
