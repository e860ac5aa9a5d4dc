"""Printing text that may come from users' files."""


def plain(text: object) -> str:
    """One line in which control characters are spelled out, so that no terminal obeys them."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def say(text: object = "") -> None:
    """Print each line of `text` as it stands, with no markup."""
    print("\n".join(plain(line) for line in str(text).split("\n")))


def size(count: float) -> str:
    """A number of bytes, for people."""
    from rich.filesize import decimal

    return decimal(int(count))
