"""`dprun models` lists and fetches the published models that have names."""

import click

from .common import as_json, show


@click.group(invoke_without_command=True)
@as_json
@click.pass_context
def models(context: click.Context, as_json: bool) -> None:
    """List the published models that can be given by name, with the file of each in the cache."""
    from ..formats import published

    if context.invoked_subcommand is None:
        paths = {name: published.cached(name) for name in published.MODELS}
        show({name: path and str(path) for name, path in paths.items()}, as_json)
    elif as_json:
        raise click.UsageError("--json goes only with the list")


@models.command()
@click.argument("names", nargs=-1, required=True)
def fetch(names: tuple[str, ...]) -> None:
    """Download models into the cache, check them, and print their paths."""
    from ..formats import published

    for name in names:
        click.echo(published.fetch(name))
