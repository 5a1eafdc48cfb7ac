"""Prints the installed package's public names, arguments, hooks and flags, one to a line."""

import inspect

import typer

import harness
import harness.nn
import harness.testing
from harness._cli.app import _assemble
from harness._plugins.hooks import Hooks


def arguments(name, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        yield f"{name}({parameter.name})"
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{name}({parameter.name} at {position})"
        if parameter.default is not parameter.empty:
            yield f"{name}({parameter.name} is optional)"


def members(name, value):
    yield name
    if inspect.isfunction(value):
        yield from arguments(name, value)
    elif inspect.isclass(value):
        if issubclass(value, tuple):
            yield f"{name} unpacks as {value._fields}"
        # The harness makes these three, and a plugin only receives them.
        if value not in (harness.nn.Backbone, harness.nn.Layer, harness.testing.Check):
            yield from members(f"{name}.__init__", value.__init__)
        for member in dir(value):
            if not member.startswith("_"):
                yield from members(f"{name}.{member}", inspect.getattr_static(value, member))


def flags(name, command):
    yield from (f"{name} {flag}" for parameter in command.params for flag in parameter.opts)
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from flags(f"{name} {word}", subcommand)


if __name__ == "__main__":
    for module in (harness, harness.nn, harness.testing):
        for public in module.__all__:
            print(*members(f"{module.__name__}.{public}", getattr(module, public)), sep="\n")
    print(
        *members("hooks", Hooks), *flags("harness", typer.main.get_command(_assemble([]))), sep="\n"
    )
