"""`relake demo`."""

import click


@click.command()
@click.option("--keep", is_flag=True, help="Leave the broker and the tables up, to play with.")
@click.pass_context
def demo(context: click.Context, keep: bool) -> None:
    """Damage, repair and undo, on a throwaway real broker. Needs Java 25.

    \b
    Example:
      relake demo --keep
    """
    from relake.demo import story

    relake = context.find_root().command
    story.demo(lambda words: relake.main(words, "relake", standalone_mode=False) or 0, keep)
