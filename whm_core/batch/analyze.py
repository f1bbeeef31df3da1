"""`whm analyze`: running `09_your_data` on a user's file."""

import argparse


def add_command(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    """Add the subcommand, with a `handler` that takes its options and returns the exit status."""
