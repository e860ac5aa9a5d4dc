from ladle._cli import options, summary
from ladle._cli.terminal import plain, say
from ladle._formats.read import read, resolve


def run(
    paths: options.Paths, format: options.Format = None, option: options.Options = None
) -> None:
    """Show a dataset's fields, splits, classes and sizes."""
    settings = options.parse(option)
    found, chosen = resolve(paths, format, settings)
    data = read(found, chosen.name, **settings)
    say(f"{options.title(paths)}: {summary.samples_of(data)}, read as {chosen.name}")
    for title, lines in summary.sections(data):
        say("\n  ".join([f"\n{plain(title)}", *lines]))
