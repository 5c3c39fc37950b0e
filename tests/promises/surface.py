"""Describe what a release offers: its signatures, flags and defaults."""

import inspect

import loan_analytics as la
from loan_analytics.cli.flags import build_parser


def signature(function):
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def signatures():
    found = {}
    for name in set(la.__all__) - {"InputError"}:
        public = getattr(la, name)
        found[name] = signature(public)
        for member, value in inspect.getmembers(public) if inspect.isclass(public) else []:
            ours = str(getattr(value, "__module__", "")).startswith("loan_analytics")
            if inspect.isfunction(value) and ours and not member.startswith("_"):
                found[f"{name}.{member}"] = signature(value)
    return found


def flags():
    """For each command and flag, how many values follow it."""
    commands = build_parser()._subparsers._group_actions[0].choices
    return {
        name: {
            flag: action.nargs
            for action in command._actions
            for flag in action.option_strings or [action.metavar]
        }
        for name, command in commands.items()
    }
