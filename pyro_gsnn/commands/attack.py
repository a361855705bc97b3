"""Poison a graph's edges, and save it together with the split that the attack was made for."""

import argparse
import tempfile
from pathlib import Path

from pyro_gsnn.commands.flags import Parser, add_options, given
from pyro_gsnn.commands.guard import run_command, say
from pyro_gsnn.commands.progress import progress
from pyro_gsnn.commands.source import add_source_flags, check_source, load_source
from pyro_gsnn.core.options.attack import AttackOptions
from pyro_gsnn.errors import InputError


def _parser() -> Parser:
    usage = "%(prog)s SOURCE --out FILE.npz [options]"
    example = "pyro-gsnn attack --dataset cora-lcc --budget 0.05 --out poisoned.npz"
    parser = Parser(prog="pyro-gsnn attack", usage=usage, description=__doc__, examples=example)
    parser.add_argument("--out", required=True, metavar="FILE.npz", help="Where the poisoned graph goes.")
    add_options(parser.add_argument_group("attack"), AttackOptions)
    add_source_flags(parser, databases=False)
    return parser


def _checked_destination(namespace: argparse.Namespace) -> Path:
    """Find out now, rather than after the attack, whether its result can be saved."""
    out = Path(namespace.out).expanduser()
    if out.is_dir() or out.suffix.lower() != ".npz":
        raise InputError(f"--out is {namespace.out!r}; name an npz file, such as poisoned.npz.")
    for name in ("graph", "features"):
        if (source := getattr(namespace, name, None)) and Path(
            source
        ).expanduser().resolve() == out.resolve():
            raise InputError(f"--out would overwrite the file that --{name} reads. Name another file.")
    try:
        tempfile.TemporaryFile(dir=next(filter(Path.exists, out.absolute().parents))).close()
    except OSError as error:
        raise InputError(f"Could not write {out} ({error.strerror}). Choose another --out.") from error
    return out


def _run(argv: list[str] | None) -> None:
    namespace = _parser().parse_args(argv)
    options = AttackOptions.resolve(**given(namespace, AttackOptions))
    check_source(namespace)
    out = _checked_destination(namespace)
    loaded = load_source(namespace, seed=options.seed)
    for line in loaded.reading.lines():
        say(line)

    from pyro_gsnn.attacks import attack
    from pyro_gsnn.data.npz import write_npz

    clean = loaded.graph
    with progress(options.method, options.steps(clean.num_edges)) as update:
        poisoned = attack(clean, on_progress=lambda done, _: update(done), **options.to_dict())
    write_npz(poisoned, out)
    kept = poisoned.adjacency.sign().multiply(clean.adjacency.sign()).nnz // 2
    say(
        f"{options.method} added {poisoned.num_edges - kept:,} and removed {clean.num_edges - kept:,} edges; "
        f"the budget was {options.flips(clean.num_edges):,} flips."
    )
    if any(relation.directed for relation in clean.relations):
        say("Note: The poisoned graph has no direction. For a fair comparison, fit the clean one without it.")
    say(f"Wrote {out}. Train on it, with its split, through fit --graph.")


def main(argv: list[str] | None = None) -> int:
    return run_command(lambda: _run(argv))
