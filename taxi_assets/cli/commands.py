"""How every command reads its arguments, where Click's own way would lose or change one."""

import glob
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from taxi_assets.storage.addresses import looks_like_address
from taxi_assets.storage.objects import URL_FORMS, is_storage_url


class StrictGroup(click.Group):
    """The top group. Its rules hold for every command below it, whatever their classes."""

    def main(self, *args: Any, **options: Any) -> Any:
        # On Windows Click would expand wildcards even in quotes, as in `--file "*.csv"`.
        options["windows_expand_args"] = False
        return super().main(*args, **options)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            _refuse_repeated_options(ctx, args)
        return super().parse_args(ctx, args)


def _refuse_repeated_options(context: click.Context, arguments: list[str]) -> None:
    """Click would silently keep only the last value of an option that is given twice."""
    command = context.command
    try:
        _, rest, given = command.make_parser(context).parse_args(list(arguments))
    except click.UsageError:
        return  # the real parse reports it
    for option, times in Counter(given).items():
        if times > 1 and isinstance(option, click.Option):
            if option.multiple or option.is_flag or option.count:
                continue
            raise click.UsageError(
                f"{max(option.opts, key=len)} takes one value, but is given {times} times. "
                "Give it once, and run the command again for each other value.",
                context,
            )
    if not (rest and isinstance(command, click.Group)):
        return
    if inner := command.get_command(context, rest[0]):
        inner_context = click.Context(inner, context, rest[0], **inner.context_settings)
        _refuse_repeated_options(inner_context, rest[1:])


def expand_targets(targets: Iterable[str]) -> tuple[str, ...]:
    """Put the files that a pattern matches in its place, since cmd.exe and PowerShell do not.

    A file that has the very name wins. A pattern that matches nothing stays, to be reported as
    missing. An address is refused, since the ledger would record it, password and all.
    """
    expanded: list[str] = []
    for target in targets:
        path = Path(target).expanduser()
        if glob.escape(target) == target or path.exists():
            matches = []
        else:
            matches = sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
        if (
            not matches
            and looks_like_address(target)
            and not (is_storage_url(target) or path.exists())
        ):
            raise click.UsageError(
                f"`taxi load` takes files and months, not addresses other than {URL_FORMS}. "
                "Download the file first, or set TAXIPIPELINE_API_BASE_URL to a mirror of the "
                "TLC's files."
            )
        expanded += matches or [target]
    return tuple(expanded)
