#!/usr/bin/env python3
"""Fails if sibling modules of a crate depend on each other, directly or through other siblings.

A module depends on a sibling if it, or a module inside it, names something that is defined inside
that sibling. Re-exports are followed to the definition. A parent and its children may use each
other. Usage: cycles.py [CRATE_FOLDER...], by default every member of the workspace.
"""

import re
import sys
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

# The last branch is code. The other branches are comments, raw strings, strings and characters.
TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|b?r(?P<hashes>\#*)".*?"(?P=hashes)|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'"""
    r"|(?P<code>'?\w+|::|\S)",
    re.DOTALL,
)
ITEMS = {"const", "enum", "fn", "static", "struct", "trait", "type"}

Name = tuple[str, ...]
"""A path in the source, or a module's path from the root of its crate."""


@dataclass
class Module:
    file: Path
    defined: set[str] = field(default_factory=set)
    imports: dict[str, Name] = field(default_factory=dict)
    globs: list[Name] = field(default_factory=list)
    mentions: set[Name] = field(default_factory=set)


class Crate:
    def __init__(self, root: Path) -> None:
        self.modules: dict[Name, Module] = {}
        self.read((), root, root.parent, tokens_of(root))

    def read(self, name: Name, file: Path, folder: Path, tokens: list[str]) -> None:
        """Consumes `tokens`, which are in reverse order, up to the end of the module `name`."""
        module = self.modules[name] = Module(file)
        depth, previous = 0, ""
        while tokens and depth >= 0:
            token = tokens.pop()
            depth += (token == "{") - (token == "}")
            if token == "mod":
                child = tokens.pop()
                if tokens.pop() == "{":
                    self.read((*name, child), file, folder / child, tokens)
                else:
                    own = folder / f"{child}.rs"
                    own = own if own.exists() else folder / child / "mod.rs"
                    self.read((*name, child), own, folder / child, tokens_of(own))
            elif token == "use" and tokens[-1] != "<":
                for alias, path in use_tree(tokens, ()):
                    module.mentions.add(path)
                    if alias == "*":
                        module.globs.append(path)
                    else:
                        module.imports[alias] = path
            elif depth == 0 and previous in ITEMS and token not in ITEMS:
                module.defined.add(token)
            elif token.isidentifier() and previous not in (".", "::"):
                path = (token,)
                while len(tokens) > 1 and tokens[-1] == "::" and tokens[-2].isidentifier():
                    path = (*path, tokens[-2])
                    del tokens[-2:]
                # A lone word in lower case is most likely a variable.
                if len(path) > 1 or token[0].isupper() or tokens[-1:] == ["("]:
                    module.mentions.add(path)
            previous = token

    def owner(self, start: Name, path: Name, seen: frozenset[Name] = frozenset()) -> Name:
        """The module that defines `path` as `start` sees it, or else `start` itself."""
        if not path or (*start, "::", *path) in seen:
            return start
        seen |= {(*start, "::", *path)}
        module, first, rest = self.modules[start], path[0], path[1:]
        relative = {"crate": (), "self": start, "super": start[:-1]}
        if first in relative:
            return self.owner(relative[first], rest, seen)
        if (*start, first) in self.modules and (rest or first not in module.imports):
            return self.owner((*start, first), rest, seen)
        if first in module.defined:
            return start
        if first in module.imports and module.imports[first][0] != first:
            return self.owner(start, module.imports[first] + rest, seen)
        for glob in module.globs:
            source = self.owner(start, glob, seen)
            found = start if source == start else self.owner(source, path, seen)
            if found != source or first in self.modules[source].defined:
                return found
        return start

    def cycles(self) -> Iterator[str]:
        """Describes cycles, with one use for each of their steps, until none is left."""
        uses: defaultdict[Name, dict[Name, str]] = defaultdict(dict)
        for name, module in self.modules.items():
            for path in sorted(module.mentions):
                target = self.owner(name, path)
                for level, (ours, theirs) in enumerate(zip(name, target, strict=False), 1):
                    if ours != theirs:
                        example = f"{module.file} uses {'::'.join(path)}"
                        uses[name[:level]].setdefault(target[:level], example)
                        break
        while True:
            try:
                TopologicalSorter(uses).prepare()
                return
            except CycleError as error:
                cycle = error.args[1][::-1]
            steps = [uses[user][used] for user, used in pairwise(cycle)]
            yield "\n    ".join([" -> ".join("::".join(name) for name in cycle), *steps])
            del uses[cycle[-2]][cycle[-1]]


def tokens_of(file: Path) -> list[str]:
    return [it["code"] for it in TOKEN.finditer(file.read_text()) if it["code"]][::-1]


def use_tree(tokens: list[str], path: Name) -> Iterator[tuple[str, Name]]:
    """Consumes one tree of a `use`, and yields each name that it binds with that name's path."""
    alias = None
    while tokens[-1] not in (",", "}", ";"):
        token = tokens.pop()
        if token == "{":
            while tokens[-1] != "}":
                yield from use_tree(tokens, path)
                if tokens[-1] == ",":
                    tokens.pop()
            tokens.pop()
            return
        if token in ("*", "as"):
            alias = token if token == "*" else tokens.pop()
        elif token != "::" and not (token == "self" and path):
            path = (*path, token)
    yield alias or path[-1], path


def main() -> int:
    workspace = tomllib.loads(Path("Cargo.toml").read_text())["workspace"]
    roots = [
        root
        for member in sys.argv[1:] or workspace["members"]
        for root in (Path(member, "src/lib.rs"), Path(member, "src/main.rs"))
        if root.exists()
    ]
    cycles = [f"{root.parent}: {cycle}" for root in roots for cycle in Crate(root).cycles()]
    print(*cycles, f"{len(cycles)} cycles between modules, in {len(roots)} crates", sep="\n")
    return 1 if cycles or not roots else 0


if __name__ == "__main__":
    sys.exit(main())
